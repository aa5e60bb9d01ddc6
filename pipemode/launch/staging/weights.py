"""The weights that a job starts from: a pretrained encoder's, and those of `train.init_from`.

They are fetched here and travel as a channel, so the job needs no network.
"""

import hashlib
import logging
import shutil
from contextlib import suppress
from pathlib import Path

from pipemode.errors import ConfigError
from pipemode.job.classes import require_same_numbers
from pipemode.job.keys.schema import BUILT_IN_MODELS, Job
from pipemode.job.saved.description import DESCRIPTION, read_description
from pipemode.listings import weights
from pipemode.storage.locations import Location, locate
from pipemode.storage.model_folder import KERAS_MODEL, model_folder
from pipemode.trainer.checkpoints import Checkpoints

log = logging.getLogger("pipemode")

_FROM_SCRATCH = "small"


class StartingWeights:
    """Gathers them in `folder`, which is the channel. `earlier` holds the run to go on from."""

    def __init__(self, job: Job, base: Location, folder: Path, earlier: Path | None) -> None:
        self._folder, self._earlier = folder, earlier
        self.files: dict[str, Path] = {}
        """By their paths in the channel."""
        self.digests: dict[str, str] = {}
        """By the job's key."""
        self.marks = ""
        """Of the recordings that the model of `init_from` has learnt from."""
        self._record = ""
        source = job.model_args.get("encoder")
        if isinstance(source, str) and source != _FROM_SCRATCH:
            try:
                self._add_encoder(source, Path(base.text))
            except ConfigError as error:
                if job.model in BUILT_IN_MODELS:
                    raise error.at(f"encoder {source}") from error.__cause__
                # To a model of the user's own, this argument may mean something else.
                if source.startswith(weights.HUB):
                    log.warning("warning: %s does not travel with the job: %s", source, error)
        if job.train.init_from:
            try:
                self._add_model(job, base.resolve(job.train.init_from))
            except ConfigError as error:
                if not self._resumes():
                    raise error.at("train.init_from") from error.__cause__

    @property
    def identity(self) -> object:
        """Differs whenever a file does."""
        return [self.digests, self._record]

    def record(self, out: Path) -> None:
        """Keep the encoder's revision with the run, for a rerun to use."""
        if self._record:
            with locate(out / weights.RECORD).created() as file:
                file.write(self._record.encode())

    def _add_encoder(self, source: str, base: Path) -> None:
        earlier = weights.recorded(self._earlier, source) if self._earlier else None
        found = weights.fetch(source, base, earlier.revision if earlier else None)
        files = [found.folder / name for name in found.names()]
        self.digests["model_args.encoder"] = _digest(*files)
        for path in files:
            self._place(f"{weights.ENCODER}/{path.name}").symlink_to(path.resolve())
        self._record = found.record(source)
        self._place(f"{weights.ENCODER}/{weights.RECORD}").write_text(self._record)

    def _add_model(self, job: Job, model: Location) -> None:
        """As a copy, since a restart moves the run that it may be part of."""
        with model_folder(model, wanted={KERAS_MODEL, DESCRIPTION}.__contains__) as folder:
            if not (folder / KERAS_MODEL).is_file():
                raise ConfigError(f"{model!r} has no {KERAS_MODEL}", "name a job file's model")
            if description := read_description(folder):
                require_same_numbers(job, description.job)
            self.digests["train.init_from"] = _digest(folder / KERAS_MODEL)
            shutil.copyfile(folder / KERAS_MODEL, self._place(weights.INIT_FROM))
            with suppress(ConfigError):
                self.marks = getattr(read_description(folder), "recordings", "")

    def _place(self, name: str) -> Path:
        self.files[name] = path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _resumes(self) -> bool:
        return bool(self._earlier and Checkpoints(self._earlier / "checkpoints").newest_state())


def _digest(*paths: Path) -> str:
    digest = hashlib.sha256()
    for path in paths:
        for chunk in locate(path).chunks(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()[:20]
