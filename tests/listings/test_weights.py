"""Fetching an encoder with Hugging Face's real client, from a stand-in for the hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from pipemode.errors import ConfigError
from pipemode.listings.weights import fetch
from tests.support.launching import write_job
from tests.support.needs import REPOSITORY

OLD, NEW = "a" * 40, "b" * 40
CONFIG = json.dumps({"pretrained_cfg": {}}).encode()
MODELS = {
    "good": ["config.json", "model.safetensors", "pytorch_model.bin"],
    "pickled": ["config.json", "pytorch_model.bin"],
    "split": ["config.json", "model.safetensors.index.json"],
}

# The client reads its settings as it is imported, so it gets a process of its own.
LAUNCH = """
import sys
from pathlib import Path
from pipemode.errors import ConfigError
from pipemode.job.saved import bundle
from pipemode.job.file.load import load_job
from pipemode.launch.local import LocalLaunch

for line in sys.stdin:
    source, out, *restart = line.split()
    job = load_job("job.yaml", [f"model_args.encoder={source}"])
    launch = LocalLaunch(job, Path.cwd())
    launch.out, launch.restart = Path(out), bool(restart)
    try:
        with launch.request() as request:
            launch.begin(launch.out)
            tensors = launch.weights.files["encoder/model.safetensors"].read_text()
            print("=", tensors, flush=True)
    except ConfigError as error:
        print("=", error.summary, flush=True)
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        status, headers, body = self.answer(self.path.partition("?")[0].strip("/").split("/"))
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def answer(self, parts):
        self.server.asked.append("/".join(parts))
        if parts[:2] == ["api", "models"]:
            files = [{"type": "file", "path": f, "size": 1, "oid": "0"} for f in MODELS[parts[3]]]
            return 200, {}, json.dumps(files).encode()
        if len(parts) != 5:
            return 404, {}, b""
        _, name, _, revision, file = parts
        commit = {"main": self.server.main, "v1": OLD, OLD: OLD, NEW: NEW}.get(revision)
        if name not in MODELS:
            return 401, {"X-Error-Code": "GatedRepo" if name == "gated" else "RepoNotFound"}, b""
        if not commit or file not in MODELS[name]:
            return 404, {"X-Error-Code": "EntryNotFound" if commit else "RevisionNotFound"}, b""
        body = CONFIG if file == "config.json" else commit.encode()
        return 200, {"X-Repo-Commit": commit, "ETag": hashlib.sha256(body).hexdigest()}, body

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """Its `launch` gives the weights that would travel, or the error."""
    folder = write_job(tmp_path_factory.mktemp("hub"), model="encoder_head").parent
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.folder, server.main, server.asked = folder, OLD, []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HOME": str(folder / "cache"),
        "NO_PROXY": "127.0.0.1",
        "PYTHONPATH": str(REPOSITORY),
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", LAUNCH], cwd=folder, env=env, **pipes) as child:

        def launch(words):
            print(words, file=child.stdin, flush=True)
            return next(line[1:].strip() for line in child.stdout if line.startswith("="))

        server.launch = launch
        yield server
    server.shutdown()


def test_a_rerun_keeps_its_revision_until_it_is_restarted(hub):
    assert hub.launch("hf://own/good out") == OLD
    assert not [path for path in hub.asked if path.endswith(".bin")]
    assert json.loads((hub.folder / "out" / "encoder.json").read_text())["revision"] == OLD
    hub.main, hub.asked[:] = NEW, []
    assert hub.launch("hf://own/good out") == OLD
    assert hub.asked == []  # So it needs no network.
    assert hub.launch("hf://own/good out restart") == NEW
    assert hub.launch("hf://own/good@v1 pinned") == OLD


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("own/pickled", "it has no model.safetensors, and pytorch_model.bin is a pickle"),
        ("own/split", "its weights are in several files"),
        ("own/gated", "the model is gated; ask for access"),
        ("own/misspelt", "Hugging Face has no such model, or refuses it; check the name"),
        ("own/good@v9", "the model has no such revision"),
        ("own/good/more", "that is not a model's name"),
    ],
)
def test_a_model_that_cannot_be_fetched_is_refused_at_launch(hub, name, said):
    assert hub.launch(f"hf://{name} refused").startswith(f"encoder hf://{name}: {said}")
    assert not (hub.folder / "refused").exists()


def test_with_no_network_the_error_offers_a_folder(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(ConfigError, match=r"cannot download it .* name its folder"):
        fetch("hf://own/never-fetched", Path())


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (None, "is not a folder"),
        (["config.json", "model.pth"], "model.pth is a pickle"),
        (["model.safetensors"], "it has no config.json"),
        (["config.json", "model.safetensors"], "it has no preprocessor_config.json"),
    ],
)
def test_a_folder_must_hold_the_files(files, said, tmp_path):
    for name in files or ():
        (tmp_path / "encoder").mkdir(exist_ok=True)
        (tmp_path / "encoder" / name).write_text("{}")
    with pytest.raises(ConfigError, match=said):
        fetch("encoder", tmp_path)
