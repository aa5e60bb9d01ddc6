"""Against a server on loopback that is slow, cuts bodies short or falls silent."""

import _thread
import multiprocessing
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import boto3
import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

import pipemode as pm
from pipemode.errors import Stopped
from pipemode.stream.sources.seekable import fetching
from pipemode.stream.stream import plan_of
from tests.support.data import jsonl, put


class Handler(BaseHTTPRequestHandler):
    """An object holds its key, padded to 1,000 bytes."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        key = unquote(self.path.removeprefix("/bucket/"))
        self.server.asked.append(key)
        self.server.requests.append((self.path, self.headers))
        fault = self.server.fault(key)
        body = key.encode().ljust(1000)
        self.send_response(503 if fault == "busy" else 200)
        self.send_header("Content-Length", "0" if fault == "busy" else "1000")
        self.end_headers()
        self.wfile.write({"cut": body[:500], "busy": b""}.get(fault, body))
        self.close_connection = fault == "cut"

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


@pytest.fixture
def server(monkeypatch):
    with Server(("127.0.0.1", 0), Handler) as server:
        server.asked, server.requests, server.fault = [], [], lambda key: None
        server.ended = threading.Event()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.ended.set()
        server.shutdown()


def objects(tmp_path, keys, **options):
    path = put(tmp_path / "m", jsonl({"o-ref": f"s3://bucket/{key}"} for key in keys))
    return pm.Manifest(path, {"o-ref": pm.Text()}, **options)


def keys_in(samples):
    return [sample["o-ref"].strip() for sample in samples]


KEYS = [str(number) for number in range(60)]


def test_objects_are_fetched_together_and_come_in_order(server, tmp_path):
    together = threading.Barrier(16, timeout=20)
    server.fault = lambda key: 30 <= int(key) < 46 and together.wait()
    assert keys_in(objects(tmp_path, KEYS)) == KEYS
    assert sorted(server.asked) == sorted(KEYS)


@pytest.mark.parametrize("fault", ["cut", "busy"])
def test_a_failed_read_is_tried_again(server, tmp_path, fault):
    server.fault = lambda key: key in ("0", "40") and server.asked.count(key) < 3 and fault
    assert keys_in(objects(tmp_path, KEYS)) == KEYS
    assert server.asked.count("40") == 3


def test_a_body_that_is_always_cut_is_an_error_in_its_turn(server, tmp_path):
    server.fault = lambda key: key == "40" and "cut"
    taken = []
    with pytest.raises(pm.StreamError, match="line 41, field 'o-ref': s3://bucket/40 was cut"):
        taken.extend(objects(tmp_path, KEYS))
    assert keys_in(taken) == KEYS[:40]


@pytest.mark.parametrize("token", ["", "a/token+="])
def test_every_request_is_signed_as_botocore_would_sign_it(server, tmp_path, monkeypatch, token):
    monkeypatch.setenv("AWS_SESSION_TOKEN", token)
    odd = ("a é+%41#?~*/{}", "a//../{}", "/{}", "{}/")
    keys = [key.format(number) for number in range(12) for key in odd]
    assert keys_in(objects(tmp_path, keys)) == keys
    assert any("Boto" not in headers["User-Agent"] for _, headers in server.requests)
    signer = S3SigV4Auth(Credentials("testing", "testing"), "s3", "us-east-1")
    for path, headers in server.requests:
        names = headers["Authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
        assert headers.get("X-Amz-Security-Token", "") == token
        assert {n.lower() for n in headers if n.lower().startswith("x-amz")} <= {*names}
        request = AWSRequest(
            "GET", f"http://{headers['Host']}{path}", {n: headers[n] for n in names}
        )
        request.context["timestamp"] = headers["X-Amz-Date"]
        text = signer.string_to_sign(request, signer.canonical_request(request))
        assert headers["Authorization"].endswith(signer.signature(text, request))


def test_requests_carry_the_sessions_credentials_to_its_endpoint(server, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "another's")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{server.server_port}")
    session = boto3.Session("mine", "secret", region_name="eu-west-1")
    assert keys_in(objects(tmp_path, KEYS, session=session)) == KEYS
    assert any("Boto" not in headers["User-Agent"] for _, headers in server.requests)
    for path, headers in server.requests:
        assert path.startswith("/bucket/")
        assert "Credential=mine/" in headers["Authorization"]
        assert "/eu-west-1/" in headers["Authorization"]
        assert "X-Amz-Security-Token" not in headers


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_reads_after_its_parent_has(server, tmp_path):
    stream = objects(tmp_path, KEYS)

    def read():
        assert keys_in(stream) == KEYS

    read()
    child = multiprocessing.get_context("fork").Process(target=read, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_the_lead_is_bounded_by_bytes(server, tmp_path, monkeypatch):
    monkeypatch.setattr(fetching, "AHEAD_BYTES", 4000)
    lead = []
    server.fault = lambda key: key == "30" and (time.sleep(0.5) or lead.append(len(server.asked)))
    assert keys_in(objects(tmp_path, KEYS)) == KEYS
    assert lead[0] <= 34


def test_a_silent_server_yields_to_ctrl_c_and_to_the_stop_flag(server, tmp_path):
    stop = threading.Event()
    server.fault = lambda key: (stop.set(), server.ended.wait())
    with pytest.raises(Stopped):
        list(plan_of(objects(tmp_path, KEYS)).read(lambda sample: sample, stop=stop))
    server.fault = lambda key: (_thread.interrupt_main(), server.ended.wait())
    with pytest.raises(KeyboardInterrupt):
        list(objects(tmp_path, ["alone"]))
