"""Prediction for a whole data set, as a job in which each host takes a share of the sequences.

It is a training job, and not a batch transform, which could send no sequence of over 100 MB and
follows no manifest's references. The hosts read the model and the data straight from S3.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from local_pipe_emulator import validate_request
from pipemode.errors import ConfigError, TrainingError
from pipemode.inference.events.files import EventFiles
from pipemode.inference.listing import is_manifest
from pipemode.inference.output.shares import Task, write_merged
from pipemode.launch.aws.training_job import TrainingJob
from pipemode.launch.hosting.destination import Destination
from pipemode.launch.request import Request, basic_request, unique_name
from pipemode.launch.staging.sources import files_under
from pipemode.listings.manifest import Row, read_batches
from pipemode.listings.references import BadReference, References, is_reference
from pipemode.listings.text import TextFile
from pipemode.progress import Log
from pipemode.storage.locations import Location, S3Location
from pipemode.storage.model_folder import model_folder

ENTRYPOINT = ["python", "-m", "pipemode.runtime.predict"]


def batch_request(
    name: str,
    model: Location,
    data: Location,
    max_bad: int | None,
    destination: Destination,
    scratch: Path,
) -> Request:
    """Stages what is local. `scratch` must last until the destination has uploaded it."""
    config, placement = destination.config, destination.placement
    if config.network_isolation:
        raise ConfigError(
            "the hosts read the data from S3 themselves, which network_isolation forbids",
            "give --job a job file without it; subnets with a route only to S3 confine them too",
        )
    uri, objects = _staged(data, destination, scratch)
    task = Task(model=destination.stage_model(model), data=uri, objects=objects, max_bad=max_bad)
    name, region = unique_name(f"predict-{name}"), destination.account.region
    request = basic_request(name, config, placement, AWS_DEFAULT_REGION=region)
    request["AlgorithmSpecification"]["ContainerEntrypoint"] = ENTRYPOINT
    request["HyperParameters"] = task.hyperparameters()
    validate_request(request, local=False)
    return request


def collect(job: TrainingJob, out: Location, events: EventFiles, log: Log) -> list[Location]:
    """Follow the job to its end, and write its rows. Returns the files of their arrays."""
    if job.describe()["AlgorithmSpecification"].get("ContainerEntrypoint") != ENTRYPOINT:
        raise ConfigError(f"{job.name} was not started by pipemode predict", "check the name")
    with suppress(TrainingError):  # It speaks of checkpoints and models. The status tells the rest.
        job.follow(log)
    ended = job.describe()
    if ended["TrainingJobStatus"] == "Failed":
        raise TrainingError(f"{job.name} failed: {ended.get('FailureReason', 'see its log')}")
    if ended["TrainingJobStatus"] != "Completed":
        raise TrainingError(
            f"{job.name} ended early ({ended.get('SecondaryStatus')}), so nothing was written",
            "run it again; if it ran out of time, with more --hosts or a higher limit",
        )
    archive = S3Location(ended["ModelArtifacts"]["S3ModelArtifacts"], job.account)
    with model_folder(archive) as folder:
        return write_merged(folder, ended["ResourceConfig"]["InstanceCount"], out, events)


def _staged(data: Location, destination: Destination, scratch: Path) -> tuple[str, str | None]:
    """The data's URI, and the folder of a local manifest's objects. Rows show the data's name."""
    path = Path(os.path.normpath(data.text))
    if not (data.exists() or data.is_folder()):
        remedy = "name a manifest, a pack, a folder of frames or videos, or a video"
        raise ConfigError(f"there is no file or folder {data!r}", remedy)
    if data.remote:
        destination.remote.append(data.text)
        return data.text, None
    if path.is_dir():
        files = {f"{path.name}/{name}": file for name, file in files_under(path).items()}
        if not files:
            raise ConfigError(f"{data!r} has no files")
        return f"{destination.stage('inputs', files)}/{path.name}/", None
    objects = None
    if is_manifest(data):
        path = scratch / path.name
        objects = _rewrite(data, path, destination)
    return f"{destination.stage('inputs', {path.name: path})}/{path.name}", objects


def _rewrite(manifest: Location, copy: Path, destination: Destination) -> str:
    """Each local reference becomes the name of its object, so that a host can restore `source`."""
    files = {
        name: file
        for _, _, local in _lines(manifest)
        for name, file in local.values()
        if file.is_file()  # Whether a missing one is needed, or may be skipped, is the model's say.
    }
    folder, at = destination.stage("inputs", files) + "/", 1
    with copy.open("w", encoding="ascii") as text:
        for number, row, local in _lines(manifest):
            row |= {attribute: folder + name for attribute, (name, _) in local.items()}
            text.write("\n" * (number - at) + json.dumps(row))  # Messages name the same lines.
            at = number
        text.write("\n")
    return folder


def _lines(manifest: Location) -> Iterator[tuple[int, Row, dict[str, tuple[str, Path]]]]:
    """Each line, with the object's name and the file for each attribute that refers to one."""
    references = References(manifest, look=False)
    for numbers, rows in read_batches(TextFile(manifest)):
        for number, row in zip(numbers, rows, strict=True):
            local = {}
            for attribute in filter(is_reference, row):
                with suppress(BadReference, UnicodeError):
                    if not (file := references.locate(row[attribute])).remote:
                        local[attribute] = quote(row[attribute], safe=""), Path(file.text)
            yield number, row, local
