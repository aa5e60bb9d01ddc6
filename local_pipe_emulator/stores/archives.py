"""Make the job's tar.gz files, and unpack others' without trusting them."""

import filecmp
import os
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from local_pipe_emulator.errors import DataError, Notify
from local_pipe_emulator.stores.store import written_whole

MAX_BYTES = 64 << 30
MAX_MEMBERS = 1_000_000


def pack(folders: Mapping[str, Path], archive: Path, notify: Notify) -> bool:
    """Merge the hosts' folders into `archive`, which appears whole or not at all.

    Returns False, and writes nothing, if they are empty.
    """
    chosen: dict[str, tuple[str, Path]] = {}
    for host, folder in folders.items():
        for path in () if folder.is_symlink() else sorted(folder.rglob("*")):
            name = path.relative_to(folder).as_posix()
            owner, first = chosen.setdefault(name, (host, path))
            if owner != host and not _alike(first, path):
                notify(
                    f"{owner} and {host} both wrote {name} for {archive.name}; this keeps "
                    f"{owner}'s, but SageMaker may keep either, so let one host write it"
                )
    if not chosen:
        return False
    # Weights hardly compress, and even the lowest level takes seconds over a pretrained encoder.
    with (
        written_whole(archive, archive.name) as file,
        tarfile.open(file, "w:gz", compresslevel=0) as tar,
    ):
        for name, (_, path) in chosen.items():
            tar.add(path, name, recursive=False)
    return True


def _alike(one: Path, other: Path) -> bool:
    return (one.is_dir() and other.is_dir()) or (
        one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)
    )


def unpack(
    archive: str | os.PathLike[str], folder: str | os.PathLike[str], *, max_bytes: int = MAX_BYTES
) -> Path:
    """Unpack a tar file into `folder`, and return that.

    An archive with a device, a path or link that leaves the folder, or more than `max_bytes` of
    content is refused before anything is written.
    """
    target = Path(folder)
    try:
        with tarfile.open(archive) as tar:
            members = list(_checked(tar, max_bytes))
            target.mkdir(parents=True, exist_ok=True)
            # Before 3.10.12 and 3.11.4 there is no filter, and only our own checks stand.
            tar.extraction_filter = getattr(tarfile, "data_filter", None)
            tar.extractall(target, members)
    except (tarfile.TarError, EOFError, zlib.error, KeyError, OSError) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise DataError(
            f"cannot unpack the archive ({cause})", "it must be a whole tar.gz"
        ) from error
    return target


def _checked(tar: tarfile.TarFile, max_bytes: int) -> Iterator[tarfile.TarInfo]:
    links: set[tuple[str, ...]] = set()
    members, size = [], 0
    for member in tar:
        members.append(member)
        size += member.size
        if size > max_bytes or len(members) > MAX_MEMBERS:
            raise DataError(
                f"the archive holds over {max_bytes:,} bytes or {MAX_MEMBERS:,} files",
                "leave the data out of it",
            )
        if member.issym():
            links.add(PurePosixPath(member.name).parts)
    for member in members:
        name = PurePosixPath(member.name)
        safe = not member.isdev() and ".." not in name.parts and _stays_inside(name, links)
        if member.issym():
            safe = safe and _stays_inside(name.parent / member.linkname, links)
        elif member.islnk():
            safe = safe and _stays_inside(PurePosixPath(member.linkname, "_"), links)
        if not safe:
            raise DataError(
                f"the archive's {member.name!r} is a device or leads outside the folder",
                "make the archive again without it",
            )
        member.mode &= 0o755
        member.uid, member.gid, member.uname, member.gname = os.getuid(), os.getgid(), "", ""
        yield member


def _stays_inside(path: PurePosixPath, links: set[tuple[str, ...]]) -> bool:
    """A path may end at one of the archive's links, but not pass through one."""
    reached: tuple[str, ...] = ()
    for part in path.parts:
        if reached in links or (part == ".." and not reached):
            return False
        reached = reached[:-1] if part == ".." else (*reached, part)
    return not path.is_absolute()
