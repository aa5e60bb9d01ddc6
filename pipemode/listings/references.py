"""What a `-ref` attribute points to, and how a manifest should write it."""

import os
import re
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, unquote_plus

from pipemode.errors import ConfigError
from pipemode.storage.locations import S3, Location, is_s3, locate
from pipemode.wording import excerpt

_STRICT = re.compile(r"s3://[^/]+/.", re.DOTALL)
_SCHEME = re.compile(r"\s*([A-Za-z][A-Za-z0-9+.-]*)://(.*)", re.DOTALL)
_S3_HOST = re.compile(
    r"(?:(?P<bucket>.+)\.)?s3(?:[.-](?:dualstack|accelerate|fips|external-1))*"
    r"(?:[.-][a-z]{2,4}(?:-[a-z]+)+-[0-9])?"
    r"\.(?:amazonaws\.(?:com|com\.cn|eu)|(?:c2s|csp\.hci)\.ic\.gov"
    r"|sc2s\.sgov\.gov|cloud\.adc-e\.uk)",
    re.IGNORECASE,
)
_SIGNATURE = re.compile(r"x-amz-.*|awsaccesskeyid|signature|expires|response-.*", re.IGNORECASE)
_WRITE_URI = "write s3://bucket/key"


class BadReference(ConfigError):
    """The value itself is at fault, and not the way to S3."""


def is_reference(attribute: str) -> bool:
    return attribute.endswith("-ref")


class References:
    """The references of one manifest. With `look`, what exists may settle what a URL means."""

    def __init__(self, manifest: Location, *, look: bool = True) -> None:
        self._remote = manifest.remote
        self._folder = "" if self._remote else os.path.dirname(manifest.text)  # noqa: PTH120
        self._start = os.path.join(self._folder, "")  # noqa: PTH118
        self._aws, self._look = manifest.aws, look
        self._route = cache(partial(route, self._folder))

    def all_strict(self, values: list[Any]) -> bool:
        """A quick test of many values. If it fails, some of them may still be strict."""
        if set(map(type, values)) != {str}:
            return False
        if all(map(_STRICT.match, values)):
            return True
        return not self._remote and all(values) and "://" not in "".join(values)

    def strict(self, value: Any) -> str:
        """`value` as it must be written."""
        if not isinstance(value, str) or not value:
            raise BadReference(f"expected s3://bucket/key or a path, found {excerpt(value)}")
        if _STRICT.match(value):
            return value
        match = "://" in value and _SCHEME.match(value)
        scheme, rest = (match[1].lower(), match[2]) if match else ("", value)
        if scheme in ("s3", "s3a", "s3n"):
            uri = S3 + rest
        elif scheme in ("http", "https"):
            uri = self._from_url(value, rest)
        elif scheme not in ("", "file"):
            raise BadReference(f"{excerpt(value, 200)} is not in S3, so SageMaker cannot send it")
        elif self._remote:
            raise _local(value, _WRITE_URI)
        elif scheme and self._look and "%" in rest and not os.path.lexists(self._path(rest)):
            return f"file://{unquote(rest)}"  # As `Path.as_uri` writes it.
        else:
            return f"file://{rest}" if scheme else value
        if not _STRICT.match(uri):
            raise BadReference(f"{excerpt(value, 200)} needs both a bucket and a key")
        return uri

    def locate(self, value: Any) -> Location:
        """Where the object is."""
        written = self.strict(value)
        return locate(written if is_s3(written) else self._path(written), self._aws)

    def located(self, values: Iterable[Any]) -> dict[str, Location]:
        """The same for each value that is not at fault."""
        found = {}
        for value in values:
            try:  # `suppress` would slow a long manifest.
                found[value] = self.locate(value)
            except BadReference:
                continue
        return found

    def moved(self, value: Any, manifest: Location) -> str:
        """`value` as another manifest must write it, to name the same object."""
        written = self.strict(value)
        if is_s3(written):
            return written
        if manifest.remote:
            raise _local(value, "write the manifest locally, as pipemode run uploads both")
        if written.startswith(("/", "file://")):
            return written
        way = self._route(manifest)
        return written if way == "." else f"{way}/{written}"

    def _path(self, written: str) -> str:
        path = written.removeprefix("file://")
        return path if os.path.isabs(path) else self._start + path  # noqa: PTH117

    def _from_url(self, url: str, rest: str) -> str:
        host, _, path = rest.partition("/")
        path, _, query = path.partition("?")
        shown = excerpt(url.partition("?")[0], 200)  # A query may hold a signature.
        match = _S3_HOST.fullmatch(host)
        if not match:
            raise BadReference(f"{shown} is not an S3 object's URL", _WRITE_URI)
        asked = [name for name, _ in parse_qsl(query, keep_blank_values=True)]
        if "#" in rest or not all(map(_SIGNATURE.fullmatch, asked)):
            cause = f"{shown} is ambiguous: its # or ? may or may not be part of the key"
            raise BadReference(cause, _WRITE_URI)
        start = S3 + (f"{match['bucket']}/" if match["bucket"] else "")
        try:
            uris = sorted({start + read(path, errors="strict") for read in (unquote, unquote_plus)})
        except UnicodeError:
            raise BadReference(f"{shown} has % escapes that are not UTF-8") from None
        ask = len(uris) > 1 and self._look
        found = [uri for uri in uris if not ask or locate(uri, self._aws).exists()]
        if len(found) != 1:
            remedy = f"write {uris[0]!r} or {uris[1]!r}"
            raise BadReference(f"{shown} is ambiguous: + may be a space", remedy)
        return found[0]


def _local(value: str, remedy: str) -> BadReference:
    cause = f"{excerpt(value, 200)} is a local file, which a manifest held in S3 may not name"
    return BadReference(cause, remedy)


def route(folder: str, manifest: Location) -> str:
    """The relative path from a manifest's folder to `folder`."""
    return os.path.relpath(Path(folder).resolve(), Path(manifest.text).parent.resolve())
