"""Serve a model from the image on this machine, started as SageMaker would start it."""

import os
import socket
import threading
import time
from pathlib import Path
from typing import NoReturn

from local_pipe_emulator import DockerRunner, unpack
from local_pipe_emulator.hosting.server import Container, serving
from local_pipe_emulator.runners.relay import relay
from pipemode.errors import ConfigError, needs_extra
from pipemode.progress import Log

_LIMITS = ("PIPEMODE_MAX_REQUEST_MB", "PIPEMODE_MAX_JSON_VALUE_BYTES")


def serve_in_docker(archive: Path, image: str, port: int, log: Log) -> NoReturn:
    """Ends with Ctrl-C, or with an error if the container does. Port 0 is any free one."""
    with needs_extra("docker", "--on docker"):
        import docker  # noqa: F401
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = f"cannot listen on port {port}: {os.strerror(error.errno or 0)}"
        raise ConfigError(cause, "choose another with --port") from None
    env = {name: os.environ[name] for name in _LIMITS if name in os.environ}
    container = Container("pipemode", image, lambda folder: unpack(archive, folder), env)
    with (
        listener,
        serving(
            container, DockerRunner(), lambda line: log(f"[{image}] {line}"), threading.Event()
        ) as server,
    ):
        threading.Thread(target=relay, args=(listener, server.address), daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        log(f"serving at {url} until Ctrl-C. To call it:")
        log(f"  curl --data-binary @clip.mp4 -H 'Content-Type: video/mp4' {url}/invocations")
        while (code := server.program.poll()) is None:
            time.sleep(0.2)
    raise ConfigError(f"the container exited with code {code}", "see its log above")
