"""Relay the hosts' output, and pick the metrics out of it."""

import codecs
import re
import shutil
import sys
import threading
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from local_pipe_emulator.pipes.scenario import Scenario

Log = Callable[[str], None]
Listener = Callable[[str, str], None]
"""Takes a host's name and one of its lines."""

MAX_LINE = 256 << 10


class HostsLog:
    """Sends the hosts' lines to the caller's function `log`, or else to standard output."""

    def __init__(self, scenario: Scenario, log: Log | None) -> None:
        self.listeners: list[Listener] = [self._measure]
        self.errors: list[BaseException] = []
        """What `log` raised. That ends the job."""
        self._several = len(scenario.hosts) > 1
        direct = log is None and not self._several and sys.stdout and sys.stdout.isatty()
        self.columns = shutil.get_terminal_size().columns if direct else None
        """The terminal's width, if output goes straight to one."""
        self._log: Log = (lambda line: self._write(f"{line}\n")) if log is None else log
        self._lock = threading.RLock()
        self._followers: list[threading.Thread] = []
        definitions = scenario.request["AlgorithmSpecification"].get("MetricDefinitions", [])
        self._patterns = [(entry["Name"], re.compile(entry["Regex"])) for entry in definitions]
        self._values: dict[str, dict[str, list[float]]] = {host: {} for host in scenario.hosts}

    def line(self, text: str) -> None:
        with self._lock:
            try:
                if not self.errors:
                    self._log(text)
            except BaseException as error:
                self.errors.append(error)

    def metrics(self) -> dict[str, list[float]]:
        """Each metric's values, from the first host that logged it."""
        return dict(ChainMap(*self._values.values()))

    def unmatched(self) -> dict[str, str]:
        """The regular expression of each metric that has no value."""
        found = self.metrics()
        return {name: regex.pattern for name, regex in self._patterns if name not in found}

    def follow(self, host: str, output: Iterable[bytes]) -> None:
        self._followers.append(
            threading.Thread(target=self._relay, args=(host, output), daemon=True)
        )
        self._followers[-1].start()

    def drain(self) -> None:
        for thread in self._followers:
            thread.join(30)

    def _relay(self, host: str, output: Iterable[bytes]) -> None:
        for line in lines(output, self._write if self.columns else None):
            self._take(host, line)

    def _take(self, host: str, line: str) -> None:
        if self.columns:
            line = line.rpartition("\r")[2]  # A progress bar is drawn only here, not on SageMaker.
        else:
            self.line(f"[{host}] {line}" if self._several else line)
        for listener in list(self.listeners):
            listener(host, line)

    def _write(self, text: str) -> None:
        # A closed standard output, as after `| head`, is no reason to lose a training run.
        with self._lock, suppress(OSError, ValueError):
            encoding = sys.stdout.encoding or "utf-8"
            sys.stdout.write(text.encode(encoding, "replace").decode(encoding))
            sys.stdout.flush()

    def _measure(self, host: str, line: str) -> None:
        for name, pattern in self._patterns:
            for match in pattern.finditer(line):
                with suppress(ValueError, TypeError):
                    value = float(match[1])
                    self._values[host].setdefault(name, []).append(value)


def lines(output: Iterable[bytes], echo: Log | None = None) -> Iterator[str]:
    """A program's output, a line at a time. `echo` gets the text as soon as it comes."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    pending = ""
    for data in output:
        text = decoder.decode(data)
        if echo:
            echo(text)
        *ended, pending = (pending + text).split("\n")
        if len(pending) > MAX_LINE:
            ended, pending = [*ended, pending], ""
        yield from (line.removesuffix("\r") for line in ended)
    if pending := pending + decoder.decode(b"", final=True):
        if echo:
            echo("\n")
        yield pending
