"""S3Store's own GETs, against a server that checks signatures. moto does not."""

import hashlib
import hmac
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from local_pipe_emulator import S3Store


def signature_is_right(path, headers):
    """Signature Version 4, from its specification."""
    scope, names, given = re.search(
        r"Credential=testing/(\S+), SignedHeaders=(\S+), Signature=(\w+)", headers["Authorization"]
    ).groups()
    listed = "".join(f"{name}:{headers[name]}\n" for name in names.split(";"))
    canonical = "\n".join(["GET", path, "", listed, names, headers["X-Amz-Content-SHA256"]])
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    key = b"AWS4testing"
    for part in [
        *scope.split("/"),
        f"AWS4-HMAC-SHA256\n{headers['X-Amz-Date']}\n{scope}\n{digest}",
    ]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == given and scope.endswith("/eu-west-1/s3/aws4_request")


class Handler(BaseHTTPRequestHandler):
    """An object holds its own path."""

    def do_GET(self):
        self.server.by_boto3.append("amz-sdk-request" in self.headers)
        trouble = self.server.troubles.pop(0) if self.server.troubles else None
        body = unquote(self.path).encode()
        signed = signature_is_right(self.path, self.headers)
        self.send_response(403 if not signed else 503 if trouble == "busy" else 206)
        self.send_header("Content-Range", f"bytes 0-{len(body) - 1}/{len(body)}")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:-1] if trouble == "cut" else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.by_boto3, server.troubles = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
        yield server
        server.shutdown()


def fetch(store, path):
    assert store.read(f"s3:/{path}", 0, 1000) == (path.encode(), len(path.encode()))


def test_only_a_buckets_first_object_needs_boto3(server):
    store = S3Store()
    for path in ("/one/a b", "/one/é+%41?#~", "/one/x//y", "/two/a", "/two/deep/b"):
        fetch(store, path)
    assert server.by_boto3 == [True, False, False, True, False]


@pytest.mark.parametrize("troubles", [["busy"], ["cut"], ["cut", "cut"]])
def test_trouble_is_left_to_boto3(server, troubles):
    store = S3Store()
    fetch(store, "/bucket/a")
    server.troubles.extend(troubles)
    fetch(store, "/bucket/b")
    assert server.by_boto3 == [True, False, *[True] * len(troubles)]
