"""Put objects in a folder: File and FastFile channels, checkpoints, and a script's sources."""

import json
import tempfile
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from local_pipe_emulator.archives import unpack
from local_pipe_emulator.channels import relative_name
from local_pipe_emulator.errors import DataError
from local_pipe_emulator.fetching import contents
from local_pipe_emulator.manifests import Item
from local_pipe_emulator.store import Store
from local_pipe_emulator.validation import Request

SOURCES_KEY = "sagemaker_submit_directory"


def download(items: Sequence[Item], folder: Path, store: Store) -> None:
    """Copy each item to its name. A link would let the job write to the user's originals."""
    folder.mkdir(parents=True, exist_ok=True)
    uris = [str(item.parts[0]) for item in items]
    with closing(contents(store, uris)) as objects:
        for item, uri, content in zip(items, uris, objects, strict=True):
            names = item.name.split("/")
            if ".." in names:
                raise DataError(f"{uri} would land outside its folder; remove '..' from its key")
            path = folder.joinpath(*names)
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    file.writelines(content.chunks())
            except OSError as error:
                raise DataError(f"cannot copy {uri} to {path}: {error.strerror}") from error


def make_read_only(folder: Path) -> None:
    for path in [*folder.rglob("*"), folder]:
        path.chmod(0o555 if path.is_dir() else 0o444)


def stage_sources(request: Request, folder: Path, store: Store) -> bool:
    """Unpack script mode's sourcedir.tar.gz into `folder`, so that the job needs no network."""
    uri = request.get("HyperParameters", {}).get(SOURCES_KEY, "")
    with suppress(ValueError):
        uri = json.loads(uri)
    if not (isinstance(uri, str) and uri.startswith(("s3://", "file://"))):
        return False
    if uri.startswith("file:///opt/ml/"):  # The sources are in the image, or come by a channel.
        return False
    try:
        path = store.path(uri)
        if path and Path(path).is_dir():
            keys = store.keys(uri.rstrip("/") + "/")
            download([Item((key,), name=relative_name(key, uri)) for key in keys], folder, store)
        else:
            with tempfile.TemporaryDirectory() as scratch:
                download([Item((uri,), name="sources")], Path(scratch), store)
                unpack(Path(scratch, "sources"), folder)
    except DataError as error:
        raise DataError(f"the script's sources, {uri}: {error}") from error
    return True
