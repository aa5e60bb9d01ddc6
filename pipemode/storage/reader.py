"""Reading many files or S3 objects, or parts of them, from many threads."""

import os
import threading
import time
from contextlib import closing
from typing import Any, NamedTuple

from pipemode.errors import StreamError
from pipemode.storage.aws import Clients
from pipemode.storage.direct import Route
from pipemode.storage.locations import Location, split_uri
from pipemode.storage.sizes import Version, version_of

_BODY_ATTEMPTS = 5


class Content(NamedTuple):
    data: bytes
    version: Version
    """Of the whole file."""


class ObjectReader:
    """A request goes by its bucket's `Route`. If there is none or that fails, botocore makes it."""

    def __init__(self, aws: Clients) -> None:
        self._aws = aws
        self._routes: dict[tuple[int, str], Route | None] = {}
        """By process and bucket, as a fork must not use its parent's connections."""
        self._sent = threading.local()

    def read(self, file: Location, limit: int, span: range | None = None) -> Content:
        """The file, or a `span` of it that is not empty. More than `limit` bytes is an error."""
        with file.explained():
            if not file.remote:
                return _read_local(file, limit, span)
            bucket, key = split_uri(file.text)
            route = self._routes.get((os.getpid(), bucket))
            found = route and self._directly(bucket, route, key, span, limit)
            return found or self._by_botocore(bucket, key, span, limit)

    def _directly(
        self, bucket: str, route: Route, key: str, span: range | None, limit: int
    ) -> Content | None:
        from obstore.exceptions import BaseError

        if key != key.strip("/"):  # obstore would drop the slash, and fetch another object.
            return None
        try:
            answer = route.get(key, span)
            (start, stop), meta = answer.range, answer.meta
            _within(stop - start, limit)
            return Content(bytes(answer.bytes()), Version(meta["size"], meta["e_tag"] or ""))
        except (BaseError, OSError, ValueError) as error:
            if "InvalidCertificate" in str(error):  # botocore may trust other certificates.
                self._routes[os.getpid(), bucket] = None
            return None

    def _by_botocore(self, bucket: str, key: str, span: range | None, limit: int) -> Content:
        from botocore.exceptions import HTTPClientError, IncompleteReadError, SSLError
        from urllib3.exceptions import HTTPError

        client = self._aws.client("s3")
        for event, note in (("before-send", self._note_sent), ("after-call", self._note_answer)):
            client.meta.events.register(f"{event}.s3.GetObject", note, f"{event}-{id(self)}")
        wanted = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
        attempt = 0
        while True:
            answer = client.get_object(Bucket=bucket, Key=key, **wanted)
            direct = self._sent.by_network and not client.meta.config.proxies
            if direct and (os.getpid(), bucket) not in self._routes:
                credentials = self._aws.session.get_credentials()
                self._routes[os.getpid(), bucket] = Route.of(self._sent.request, key, credentials)
            try:
                with closing(answer["Body"]) as body:
                    _within(answer["ContentLength"], limit)
                    return _content(body.read(), answer["ResponseMetadata"]["HTTPHeaders"])
            except (HTTPClientError, IncompleteReadError, SSLError, HTTPError) as error:
                # botocore tries a request again, but not its body.
                if (attempt := attempt + 1) == _BODY_ATTEMPTS:
                    cause = f"s3://{bucket}/{key} was cut short {attempt} times ({error})"
                    raise StreamError(cause, "check the network") from error
                time.sleep(0.05 * 2**attempt)

    def _note_sent(self, request: Any, **_: Any) -> None:
        self._sent.request = request

    def _note_answer(self, http_response: Any, **_: Any) -> None:
        """A session that answers in process, as a test's does, must get every request."""
        self._sent.by_network = getattr(http_response.raw, "connection", None) is not None


def _content(data: bytes, headers: Any) -> Content:
    size = headers.get("content-range", "").rpartition("/")[2] or len(data)
    return Content(data, Version(int(size), headers.get("etag", "")))


def _read_local(file: Location, limit: int, span: range | None) -> Content:
    version = version_of(file)
    data, size = b"", _within(len(span) if span else version.size, limit)
    # A buffer would add system calls, and each hands the GIL to another thread.
    with open(file.text, "rb", buffering=0) as opened:  # noqa: PTH123
        if span:
            opened.seek(span.start)
        while len(data) < size and (more := opened.read(size - len(data))):
            data += more
    return Content(data, version)


def _within(size: int, limit: int) -> int:
    if size > limit:
        cause = f"a size of {size:,} bytes is over the limit of {limit:,}"
        raise StreamError(cause, "raise max_record_bytes")
    return size
