"""The folder that `--out` names: the run that it holds, and the record of the next one."""

import io
import json
import re
import shutil
import sys
import tarfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, redirect_stdout, suppress
from itertools import count
from pathlib import Path
from typing import TextIO

from ruamel.yaml import YAML

from pipemode.errors import ConfigError, PipeModeError
from pipemode.inference.evaluation.results import AS_RUN, METRICS, PREDICTIONS, REPORT
from pipemode.job.keys.schema import Job
from pipemode.job.saved.rerun import Recipe, refusal
from pipemode.listings.weights import RECORD
from pipemode.storage.atomic import replacing
from pipemode.storage.locations import locate
from pipemode.storage.scratch import locked
from pipemode.trainer.checkpoints import Checkpoints
from pipemode.trainer.epoch_lines import is_detail
from pipemode.trainer.history import HISTORY

JOB, LOG, EARLIER = AS_RUN, "run.log", "earlier"
_SCORES = (REPORT, METRICS, PREDICTIONS)
# The checkpoints go last: a restart that is cut short leaves them to guard the folder.
_OF_A_RUN = (
    *("model.tar.gz", "output.tar.gz", "tensorboard", JOB, LOG, HISTORY, *_SCORES),
    *("sagemaker.json", RECORD, "checkpoints"),
)
_WAIT_SECONDS = 5


def require_same_run(out: Path, recipe: Recipe) -> None:
    """Refuse what the trainer would, before TensorFlow loads or an instance bills."""
    if newest := Checkpoints(out / "checkpoints").newest_state():
        name, state = newest
        if state["progress"]["step"] and (changes := recipe.changes(state)):
            raise refusal(name, changes)


def begin_run(out: Path, job: Job, *, restart: bool) -> None:
    """Record the job, after setting the earlier run aside if that is asked for."""
    with _claimed(out):
        if restart and (names := [name for name in _OF_A_RUN if (out / name).exists()]):
            aside = next(p for n in count(1) if not (p := out / EARLIER / str(n)).exists())
            aside.mkdir(parents=True)
            for name in names:
                (out / name).rename(aside / name)
            print(f"the earlier run is in {aside}", flush=True)
        yaml = YAML(typ="safe", pure=True)
        yaml.version = (1, 1)  # Which quotes "yes" and "on", as a job file needs.
        yaml.default_flow_style, yaml.representer.sort_base_mapping_type_on_output = None, False
        with locate(out.absolute() / JOB).created() as file:
            file.write(b"# Paths are relative to the folder of the job file that was run.\n")
            yaml.dump(json.loads(job.model_dump_json(by_alias=True, exclude_unset=True)), file)


def unpack_history(out: Path) -> None:
    """For a run elsewhere. The model of a script, or of an older image, has none."""
    _copy_out(out / "model.tar.gz", [HISTORY])


def unpack_scores(out: Path) -> None:
    """What scoring the channel `test` left, if the job has one."""
    _copy_out(out / "output.tar.gz", _SCORES)


def _copy_out(archive: Path, names: Sequence[str]) -> None:
    with suppress(OSError, EOFError, tarfile.TarError), tarfile.open(archive) as tar:
        for member in tar:
            if member.name in names and member.isfile() and (source := tar.extractfile(member)):
                with replacing(archive.with_name(member.name)) as file:
                    shutil.copyfileobj(source, file)


@contextmanager
def _claimed(out: Path) -> Iterator[None]:
    """A local job holds this lock while it runs, and a killed one until it is cleared away."""
    deadline = time.monotonic() + _WAIT_SECONDS
    with ExitStack() as stack:
        while True:
            try:
                out.mkdir(parents=True, exist_ok=True)
                stack.enter_context(locked(out))
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    cause = f"another job is using {out}"
                    raise ConfigError(cause, "stop it, or choose another --out") from None
                time.sleep(0.05)
            except OSError as error:
                why = "it is a file" if isinstance(error, FileExistsError) else error.strerror
                raise ConfigError(f"cannot use the folder {out}: {why}", "choose another") from None
        yield


@contextmanager
def logged(out: Path) -> Iterator[None]:
    """Add what the block prints, and the error that ends it, to the run's log.

    The details of each epoch go there alone.
    """
    copying = _Copying(sys.stdout, out / LOG)
    try:
        with closing(copying), redirect_stdout(copying):
            yield
    except PipeModeError as error:
        if copying.used:  # A run that was refused is no part of the earlier one's story.
            copying.keep(f"error: {error}\n")
        raise


class _Copying(io.TextIOBase):
    """The log is opened for each line, since a restart moves it."""

    def __init__(self, screen: TextIO, log: Path) -> None:
        self._screen, self._log, self._pending = screen, log, ""
        self._unshown = ""
        self.used = False

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._screen.encoding

    def isatty(self) -> bool:
        return self._screen.isatty()

    def fileno(self) -> int:
        return self._screen.fileno()

    def flush(self) -> None:
        with suppress(OSError, ValueError):
            self._screen.flush()

    def write(self, text: str) -> int:
        self.keep(text)
        *lines, self._unshown = re.split(r"(?<=[\r\n])", self._unshown + text)
        self._screen.write("".join(line for line in lines if not is_detail(line.rstrip())))
        return len(text)

    def close(self) -> None:
        unshown, self._unshown = self._unshown, ""
        if unshown:
            self._screen.write(unshown)

    def keep(self, text: str) -> None:
        """A progress bar ends in a carriage return, and is left out."""
        parts = (self._pending + text).replace("\r\n", "\n").split("\n")
        *lines, self._pending = (part.rpartition("\r")[2] for part in parts)
        if lines:
            self.used = True
            with suppress(OSError), self._log.open("ab") as file:  # The training matters more.
                file.writelines(f"{line}\n".encode(errors="backslashreplace") for line in lines)
