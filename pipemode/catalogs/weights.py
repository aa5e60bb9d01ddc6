"""Where a pretrained encoder's files are: in the job's channel, in a folder or on Hugging Face."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from pipemode.channels import layout
from pipemode.errors import ConfigError

HUB = "hf://"
CONFIG, PREPROCESSOR, TENSORS = "config.json", "preprocessor_config.json", "model.safetensors"

CHANNEL = "weights"
ENCODER, INIT_FROM = "encoder", "init_from/model.keras"
"""In that channel: the encoder's folder, and an earlier run's model."""
RECORD = "encoder.json"
"""In the encoder's folder and a run's: {"version": 1, "source": ..., "revision": ...}."""

_HUB_NAME = re.compile(r"hf://(?P<name>[\w.-]+(/[\w.-]+)?)(@(?P<revision>\S+))?")
_PICKLES = (".bin", ".pt", ".pth", ".ckpt", ".pkl")
_NO_NETWORK = "connect to it, or download the model elsewhere and name its folder"


class Weights(NamedTuple):
    folder: Path
    revision: str | None = None
    """The commit, if they came from Hugging Face."""

    def files(self) -> dict[str, Path]:
        paths = [self.folder / name for name in (CONFIG, PREPROCESSOR, TENSORS)]
        return {path.name: path for path in paths if path.is_file()}

    def record(self, source: str) -> str:
        return json.dumps({"version": 1, "source": source, "revision": self.revision})

    def settings(self, name: str) -> dict[str, Any]:
        """What one of the JSON files holds."""
        try:
            content = json.loads((self.folder / name).read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            cause = getattr(error, "strerror", error)
            raise ConfigError(f"cannot read {name} ({cause})", "copy it from the model") from None
        if not isinstance(content, dict):
            raise ConfigError(f"{name} is not a JSON object", "copy it from the model")
        return content


def find(source: str) -> Weights:
    """The copy that came with the running job, or else the source itself."""
    return recorded(channel_folder(layout.base_dir()) / ENCODER, source) or fetch(source, Path())


def channel_folder(root: Path) -> Path:
    return layout.data_dir(root) / CHANNEL


def recorded(folder: Path, source: str) -> Weights | None:
    """None unless the folder has a record, and that is of `source`."""
    record = Weights(folder).settings(RECORD) if (folder / RECORD).is_file() else {}
    return Weights(folder, record.get("revision")) if record.get("source") == source else None


def fetch(source: str, base: Path, revision: str | None = None) -> Weights:
    """A folder is taken from `base`. `revision` stands in for a branch, which may have moved."""
    if source.startswith(HUB):
        return _download(source, revision)
    folder = base / Path(source).expanduser()
    if not folder.is_dir():
        raise ConfigError(
            f"{folder.absolute()} is not a folder",
            f"name a folder with {CONFIG} and {TENSORS}, or a model as in "
            f"{HUB}timm/resnet18.a1_in1k",
        )
    _require_files([path.name for path in folder.iterdir()])
    return Weights(folder)


def _require_files(names: list[str]) -> None:
    if f"{TENSORS}.index.json" in names and TENSORS not in names:
        raise ConfigError("its weights are in several files", f"save them as one {TENSORS}")
    if TENSORS not in names and (pickles := [name for name in names if name.endswith(_PICKLES)]):
        raise ConfigError(
            f"it has no {TENSORS}, and {pickles[0]} is a pickle, which can run code when loaded",
            "choose a model with safetensors, or convert this one and name its folder",
        )
    for name in (CONFIG, TENSORS):
        if name not in names:
            raise ConfigError(f"it has no {name}", "name a model saved by timm or transformers")


def _download(source: str, revision: str | None) -> Weights:
    """Into Hugging Face's own cache, which also answers when there is no network."""
    if not (parts := _HUB_NAME.fullmatch(source)):
        raise ConfigError("that is not a model's name", f"write {HUB}OWNER/NAME[@REVISION]")
    from huggingface_hub import errors, hf_hub_download, list_repo_files  # It is slow to load.

    name, revision = parts["name"], revision or parts["revision"]
    try:
        for file in (CONFIG, TENSORS, PREPROCESSOR):
            try:
                folder = Path(hf_hub_download(name, file, revision=revision)).parent
            except errors.EntryNotFoundError as error:
                if file != PREPROCESSOR:  # timm's models have none.
                    if not isinstance(error, errors.LocalEntryNotFoundError):
                        _require_files(list_repo_files(name, revision=revision))
                    raise
            revision = folder.name  # The other files come from the same commit.
    except ConfigError:
        raise
    except errors.GatedRepoError:
        raise ConfigError(
            "the model is gated", "ask for access on its page, then set HF_TOKEN to your token"
        ) from None
    except errors.RevisionNotFoundError:
        raise ConfigError(
            f"the model has no revision {revision!r}", "name one of its commits, tags or branches"
        ) from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise ConfigError(
            "Hugging Face has no such model", "check the name, or set HF_TOKEN if it is private"
        ) from None
    except Exception as error:  # The client's HTTP library, and so its errors, vary by version.
        cause = str(error).strip().partition("\n")[0]
        raise ConfigError(
            "cannot download it from Hugging Face", _NO_NETWORK, details=cause
        ) from error
    return Weights(folder, revision)
