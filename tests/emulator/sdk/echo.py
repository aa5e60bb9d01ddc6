"""A stand-alone training and serving program, which answers with what it was sent."""

import json
import os
import signal
import socket
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

root = Path(os.environ.get("SAGEMAKER_BASE_DIR", "/opt/ml"))
flaky = iter([503, 503])


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/ping":
            return self.answer(int(os.environ.get("PING", "200")), b"")
        wishes = os.environ.get("WISHES", "")
        return self.answer(200 if wishes else 404, wishes.encode())

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if body.startswith(b"status "):
            return self.answer(int(body[7:10]), b"it went wrong")
        if body == b"flaky":
            return self.answer(next(flaky, 200), b"at last")
        if body == b"large":
            return self.answer(200, bytes(7 << 20))
        if body == b"hang":
            print("hanging", flush=True)
            time.sleep(600)
        if body == b"crash":
            os._exit(3)
        seen = {
            "size": len(body),
            "start": body[:40].decode("latin-1"),
            "types": [self.headers["Content-Type"], self.headers["Accept"]],
            "model": (root / "model" / "weights").read_text(),
            "env": {k: v for k, v in os.environ.items() if k.startswith(("SAGEMAKER_", "NOTE"))},
            "pid": os.getpid(),
            "writable": os.access(root / "model", os.W_OK),
            "interfaces": [name for _, name in socket.if_nameindex()],
        }
        return self.answer(200, json.dumps(seen).encode())

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if sys.argv[1:] == ["train"]:
    (root / "model" / "weights").write_text("trained")
elif os.environ.get("BROKEN") or sys.argv[1:] != ["serve"]:
    sys.exit("cannot load the model")
else:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("told to end"))
    host = os.environ.get("LOCAL_PIPE_BIND_HOST", "0.0.0.0")
    port = int(os.environ["SAGEMAKER_BIND_TO_PORT"])
    ThreadingHTTPServer((host, port), Handler).serve_forever()
