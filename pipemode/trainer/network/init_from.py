"""`train.init_from`: an earlier run's weights as the start of this one."""

import logging
import math
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import h5py

from pipemode.errors import ConfigError
from pipemode.job.keys.schema import Job
from pipemode.listings import weights
from pipemode.models.network import Network
from pipemode.storage.scratch import needing_scratch_space, scratch_folder
from pipemode.wording import plural

log = logging.getLogger("pipemode")

_WEIGHTS = "model.weights.h5"
_SAME_MODEL = "give this job the same model, inputs and targets; only what is frozen may differ"


class _Layer(NamedTuple):
    name: str
    shapes: list[tuple[int, ...]]


def load_earlier_weights(job: Job, network: Network, root: Path) -> None:
    """Only arrays are read, so no code in the earlier model runs."""
    if not job.train.init_from:
        return
    model, earlier = network.model(), weights.channel_folder(root) / weights.INIT_FROM
    try:
        if not earlier.is_file():
            raise ConfigError(
                "its weights did not come with the job",
                "set the key in the job file, not as a hyperparameter, and pass every channel",
            )
        with needing_scratch_space(), scratch_folder() as scratch:
            saved = _unpacked(earlier, scratch)
            model.save_weights(own := scratch / "own.weights.h5")
            _require_same(_layers(saved), _layers(own))
            model.load_weights(saved)
    except ConfigError as error:
        raise error.at(f"train.init_from {job.train.init_from}") from error.__cause__
    log.info(
        "starting from the weights of %s: all %s, %s of which this job trains",
        job.train.init_from,
        plural(model.count_params(), "parameter"),
        f"{sum(math.prod(v.shape) for v in model.trainable_weights):,}",
    )


def _unpacked(model: Path, folder: Path) -> Path:
    try:
        with zipfile.ZipFile(model) as archive:
            path = Path(archive.extract(_WEIGHTS, folder))
    except (zipfile.BadZipFile, KeyError):
        path = None
    if path is None or not h5py.is_hdf5(path):
        raise ConfigError("its model.keras is damaged", "use the archive that training wrote")
    return path


def _layers(path: Path) -> dict[str, _Layer]:
    """Those with weights, by their places in the model. Keras matches by these, not by names."""
    found = {}

    def note(place: str, item: Any) -> None:
        *above, last = place.split("/")
        if last == "vars" and len(item) and "optimizer" not in above:
            found[place] = _Layer(item.attrs.get("name", place), [a.shape for a in item.values()])

    with h5py.File(path) as file:
        file.visititems(note)
    return found


def _require_same(saved: dict[str, _Layer], own: dict[str, _Layer]) -> None:
    """Keras itself would pass over a saved layer that the model lacks."""
    for place, (name, shapes) in own.items():
        if place not in saved:
            raise ConfigError(f"it has no weights for this job's layer {name!r}", _SAME_MODEL)
        if (was := saved[place].shapes) != shapes:
            cause = f"the weights of layer {name!r} have shapes {was} there and {shapes} here"
            raise ConfigError(cause, _SAME_MODEL)
    for place, (name, _) in saved.items():
        if place not in own:
            raise ConfigError(f"this job's model has no place for its layer {name!r}", _SAME_MODEL)
