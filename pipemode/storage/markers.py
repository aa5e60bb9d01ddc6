"""The files by which SageMaker marks a checkpoint's upload.

AWS's own containers heed them, but no document promises them, so nothing here needs them.
"""

from pathlib import Path

DRAFT = ".writing.sagemaker-ignore"
"""A name for an unfinished file, which the service does not upload."""
_UPLOADING, _UPLOADED = ".sagemaker-uploading", ".sagemaker-uploaded"


def is_marker(name: str) -> bool:
    """Whether this is a marker or a draft, and so none of the job's own files."""
    return name.endswith((_UPLOADING, _UPLOADED, DRAFT))


def is_uploading(path: Path) -> bool:
    return Path(f"{path}{_UPLOADING}").exists() and not Path(f"{path}{_UPLOADED}").exists()


def remove_marked(path: Path) -> None:
    """Remove a file and its markers."""
    for ending in ("", _UPLOADING, _UPLOADED):
        Path(f"{path}{ending}").unlink(missing_ok=True)
