"""Ranged GETs at about half the CPU cost of `get_object`, which holds the GIL throughout.

boto3 works out a bucket's address, region and signer for the first object. Later requests reuse
them, with botocore's own signing and connections. Anything but a plain success is left to boto3,
so that retries, redirects and error messages stay its own.
"""

import re
import threading
from typing import Any, NamedTuple
from urllib.parse import quote

_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")


class _Route(NamedTuple):
    url: str
    region: str
    signer: Any


class Shortcut:
    def __init__(self, client: Any) -> None:
        self._connections = getattr(getattr(client, "_endpoint", None), "http_session", None)
        self._routes: dict[str, _Route] = {}
        self._signed = threading.local()
        client.meta.events.register("before-sign.s3.GetObject", self._note)

    def learn(self, bucket: str, key: str) -> None:
        """Call this when boto3 has just fetched the object on this thread."""
        route, path = getattr(self._signed, "route", None), _path(key)
        if self._connections and route and route.url.endswith(path):
            self._routes[bucket] = route._replace(url=route.url.removesuffix(path))

    def get(self, bucket: str, key: str, wanted: str) -> tuple[bytes, int] | None:
        """The range and the object's size, or None if boto3 must be asked."""
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError

        if not (key and self._connections and (route := self._routes.get(bucket))):
            return None
        request = AWSRequest("GET", route.url + _path(key), {"Range": wanted})
        try:
            route.signer.get_auth_instance("s3", route.region, "s3v4").add_auth(request)
            response = self._connections.send(request.prepare())
        except BotoCoreError:
            return None
        found = _RANGE.fullmatch(response.headers.get("Content-Range", ""))
        if response.status_code != 206 or not found:
            return None
        first, last, size = map(int, found.groups())
        return (response.content, size) if len(response.content) == last - first + 1 else None

    def _note(
        self, request: Any, request_signer: Any, region_name: str, signature_version: Any, **_: Any
    ) -> None:
        signing = request.context.get("signing", {})
        ordinary = signature_version == "s3v4" and signing.get("signing_name", "s3") == "s3"
        route = _Route(request.url, signing.get("region") or region_name, request_signer)
        self._signed.route = route if ordinary else None


def _path(key: str) -> str:
    return "/" + quote(key, safe="/~")
