"""The folder that `--out` names: the run that it holds, and the record of the next one."""

import io
import json
import re
import sys
import tarfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, redirect_stdout, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, TextIO

from ruamel.yaml import YAML

from pipemode.errors import ConfigError, PipeModeError
from pipemode.inference.evaluation.results import AS_RUN, SCORES, replace_together
from pipemode.job.file.document import Document
from pipemode.job.keys.schema import TRAINER_CHANNELS, Job
from pipemode.job.saved.rerun import Recipe, refusal
from pipemode.listings.weights import RECORD
from pipemode.prepare.recordings.digests import FileDigests
from pipemode.storage.atomic import replacing
from pipemode.storage.locations import locate
from pipemode.storage.scratch import locked
from pipemode.storage.sizes import Version, versions
from pipemode.trainer.checkpoints import Checkpoints
from pipemode.trainer.epoch_lines import is_detail
from pipemode.trainer.history import HISTORY

JOB, LOG, EARLIER = AS_RUN, "run.log", "earlier"
MODEL, OUTPUT = "model.tar.gz", "output.tar.gz"
DIGESTS = ".digests.json"
"""Those of the data's files, which spare a rerun from reading them all again."""
_MADE = ".made.json"
"""The identity of each result that a run left. There is none while a run is under way."""
_RECEIPT = "sagemaker.json"
_RESULTS = (MODEL, OUTPUT, *SCORES)
# The checkpoints go last: a restart that is cut short leaves them to guard the folder.
OF_A_RUN = (*_RESULTS, "tensorboard", JOB, LOG, HISTORY, _RECEIPT, RECORD, "checkpoints")
_WAIT_SECONDS = 5


def state_to_resume(out: Path, recipe: Recipe) -> Mapping[str, Any] | None:
    """Refuses what the trainer would, before TensorFlow loads or an instance bills."""
    name, state = Checkpoints(out / "checkpoints").newest_state() or ("", None)
    if not (state and state["progress"]["step"]):
        return None
    if changes := recipe.changes(state):
        raise refusal(name, changes)
    unread = [c for c in TRAINER_CHANNELS if "files" not in recipe.fingerprints.get(c, ["files"])]
    if unread and recipe.is_finished(state) and (out / MODEL).exists():
        raise ConfigError(
            f"the run in {out} has finished, and without reading channel {unread[0]!r} there is "
            "no telling whether its model is of today's data",
            "use that model as it is, let your AWS identity read the data, or train again with "
            "--restart",
        )
    return state


def was_submitted_with(out: Path, job: Job, channel: str) -> bool:
    """Whether a run whose checkpoints are only in S3 had this channel, as far as `out` shows."""
    if not (out / _RECEIPT).exists():
        return False
    with suppress(ConfigError, KeyError, TypeError):
        if (out / JOB).exists():
            config = job.channels[channel]
            before = (Document(out / JOB, []).data or {})["channels"][channel]
            return bool(before[config.kind] == config.location)
        return True
    return False


def require_own_files(out: Path) -> None:
    """Refuse a folder in which a run would replace a file that no run made."""
    if (
        (out / JOB).exists()
        or (out / _RECEIPT).exists()
        or Checkpoints(out / "checkpoints").names()
    ):
        names = [name for name in _strangers(out) if name not in SCORES]
    else:
        names = [name for name in (*_RESULTS, HISTORY, RECORD) if (out / name).exists()]
    if names:
        raise ConfigError(
            f"{out} holds {', '.join(names)}, which no run in that folder made",
            "move that away, or choose another --out",
        )


def holds_single_run(out: Path) -> bool:
    return any((out / name).exists() for name in (MODEL, _RECEIPT, "checkpoints"))


def begin_run(out: Path, job: Job, *, restart: bool) -> None:
    """Record the job, after setting the earlier run aside if that is asked for."""
    with claimed(out):
        if restart and (aside := set_aside(out, OF_A_RUN)):
            print(f"the earlier run is in {aside}", flush=True)
        record_job(out, job)


def record_job(out: Path, job: Job) -> None:
    yaml = YAML(typ="safe", pure=True)
    yaml.version = (1, 1)  # Which quotes "yes" and "on", as a job file needs.
    yaml.default_flow_style, yaml.representer.sort_base_mapping_type_on_output = None, False
    with locate(out.absolute() / JOB).created() as file:
        file.write(b"# Paths are relative to the folder of the job file that was run.\n")
        yaml.dump(json.loads(job.model_dump_json(by_alias=True, exclude_unset=True)), file)


@contextmanager
def receiving(out: Path) -> Iterator[None]:
    """For a block in which a job's archives may arrive. What lies beside a model is about it."""
    before, strangers = _versions(out), _strangers(out)
    (out / _MADE).unlink(missing_ok=True)
    try:
        yield
    finally:
        arrived = {name for name, now in _versions(out).items() if now != before.get(name)}
        if MODEL in arrived:
            scores = _members(out / OUTPUT, SCORES) if OUTPUT in arrived else {}
            outdated = [
                n for n in _RESULTS if n not in arrived and n not in {*scores} - {*strangers}
            ]
            if aside := set_aside(out, outdated):
                print(f"what was about the earlier model is in {aside}", flush=True)
            for name in scores:  # So that a full disk leaves no old scores beside the new model.
                (out / name).unlink(missing_ok=True)
            strangers = []
            replace_together(locate(out), _members(out / MODEL, [HISTORY]) | scores)
        made = {name: each for name, each in _identities(out).items() if name not in strangers}
        with suppress(OSError), replacing(out / _MADE) as file:
            file.write(json.dumps(made).encode())


def _strangers(out: Path) -> list[str]:
    """The results that the last run did not leave. Without its record, only scores could be."""
    try:
        made = dict(json.loads((out / _MADE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return list(SCORES)
    return [name for name, identity in _identities(out).items() if made.get(name) != identity]


def _identities(out: Path) -> dict[str, str]:
    found = FileDigests().identities([locate(out / name) for name in _RESULTS])
    return {name: identity for name, identity in zip(_RESULTS, found, strict=True) if identity}


def _versions(out: Path) -> dict[str, Version | None]:
    names = (MODEL, OUTPUT)
    return dict(zip(names, versions([locate(out / name) for name in names]), strict=True))


def set_aside(out: Path, names: Sequence[str]) -> Path | None:
    if not (names := [name for name in names if (out / name).exists()]):
        return None
    aside = next(p for n in count(1) if not (p := out / EARLIER / str(n)).exists())
    aside.mkdir(parents=True)
    for name in names:
        (out / name).rename(aside / name)
    return aside


def _members(archive: Path, names: Sequence[str]) -> dict[str, Iterator[bytes]]:
    """Those that it has. A script's archives, or an older image's, may have none."""

    def chunks(name: str) -> Iterator[bytes]:
        with tarfile.open(archive) as tar:
            if source := tar.extractfile(name):
                yield from iter(partial(source.read, 1 << 20), b"")

    with suppress(OSError, EOFError, tarfile.TarError), tarfile.open(archive) as tar:
        return {
            each.name: chunks(each.name) for each in tar if each.name in names and each.isfile()
        }
    return {}


@contextmanager
def claimed(out: Path) -> Iterator[None]:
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
