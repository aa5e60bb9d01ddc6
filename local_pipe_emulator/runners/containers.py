"""Run a job in Docker, as the service starts it."""

import copy
import os
import secrets
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from local_pipe_emulator.errors import EmulatorError, Notify
from local_pipe_emulator.pipes.scenario import Scenario
from local_pipe_emulator.runners import relay
from local_pipe_emulator.runners.images import Framework, how_to_get
from local_pipe_emulator.runners.janitor import remove_container, restore_owner
from local_pipe_emulator.runners.runner import (
    OPT_ML,
    HostLaunch,
    HostProgram,
    Runner,
    ServerLaunch,
    StopRequest,
)

LABEL = "local_pipe_emulator.job"
_SERVING_PORT = 8080
_RELAY = "/run/local-pipe"
_NVIDIA_CONTROL = Path("/dev/nvidiactl")


class DockerRunner:
    """Runs `docker run IMAGE train` once for each host. `image` defaults to the request's.

    `gpus=None` passes the GPUs through if the machine has any. `network` is a Docker network
    mode; by default a lone host gets the engine's default, or none if the request isolates it,
    and several hosts share this machine's network. A model's server never shares it, and
    publishes no port. `mounts` gives a job folders of this machine, by their paths inside.
    """

    def __init__(
        self,
        image: str | None = None,
        env: Mapping[str, str] | None = None,
        *,
        gpus: bool | None = None,
        network: str | None = None,
        mounts: Mapping[str, str | os.PathLike[str]] | None = None,
    ) -> None:
        self._image = image
        self._env = dict(env or {})
        self._gpus = gpus
        self._network = network
        self._mounts = {path: Path(folder).absolute() for path, folder in (mounts or {}).items()}

    def seen_as(self, root: Path) -> str:
        return OPT_ML

    @contextmanager
    def start(self, launch: HostLaunch) -> Iterator[HostProgram]:
        request = launch.scenario.request
        image = self._image or request["AlgorithmSpecification"].get("TrainingImage")
        if not image:
            raise EmulatorError("the request names no TrainingImage", "give DockerRunner an image")
        name = f"{request['TrainingJobName']}-{launch.host}-{secrets.token_hex(4)}"
        folders = [str(folder) for folder in (launch.root, *launch.shared.values())]
        ownership = (image, folders, f"{name}-chown")
        with ExitStack() as stack:
            client = stack.enter_context(closing(_connect()))
            with _explained(f"cannot use the image {image}"):
                _ensure_image(client, image, launch.scenario.notify, launch.stop)
            stack.enter_context(launch.janitor.guarding("owner", ownership))
            stack.enter_context(launch.janitor.guarding("container", name))
            stack.callback(_clean_up, client, name, ownership, launch.scenario.notify)
            with _explained(f"Docker could not start {image}"):
                options = self._options(launch) | {"image": image, "name": name}
                program = self._run(client, options, launch.scenario.notify)
            yield program

    @contextmanager
    def start_server(self, launch: ServerLaunch) -> Iterator[tuple[HostProgram, relay.Address]]:
        image, name = self._image or launch.image, f"{launch.name}-{secrets.token_hex(4)}"
        (sockets := launch.root / "relay").mkdir()
        with ExitStack() as stack:
            client = stack.enter_context(closing(_connect()))
            with _explained(f"cannot use the image {image}"):
                _ensure_image(client, image, launch.notify, StopRequest())
            stack.enter_context(launch.janitor.guarding("container", name))
            stack.callback(remove_container, client, name)
            with _explained(f"Docker could not start {image}"):
                options = self._server_options(launch, sockets) | {"image": image, "name": name}
                program = self._run(client, options, launch.notify)
                program.start_relay()
            yield program, str(sockets / "socket")

    def _run(self, client: Any, options: dict[str, Any], notify: Notify) -> "_Container":
        from docker.errors import APIError
        from docker.types import DeviceRequest

        if _wants_gpus(self._gpus):
            devices = [DeviceRequest(count=-1, capabilities=[["gpu"]])]
            try:
                return _Container(client.containers.create(**options, device_requests=devices))
            except APIError as error:
                if "could not select device driver" not in str(error):
                    raise
                lack = EmulatorError(
                    "Docker cannot pass GPUs through", "install the NVIDIA Container Toolkit"
                )
                if self._gpus:
                    raise lack from error
                notify(f"{lack}. This job runs on the CPU")
                remove_container(client, options["name"])
        return _Container(client.containers.create(**options))

    def _options(self, launch: HostLaunch) -> dict[str, Any]:
        job = launch.scenario
        algorithm = job.request["AlgorithmSpecification"]
        entrypoint = algorithm.get("ContainerEntrypoint")
        arguments = algorithm.get("ContainerArguments")
        several = len(job.hosts) > 1
        isolated = job.request.get("EnableNetworkIsolation")
        network = self._network or ("host" if several else "none" if isolated else None)
        if isolated and network != "none" and launch.host == job.hosts[0]:
            job.notify(f"EnableNetworkIsolation is not enforced on the network {network!r}")
        return {
            "entrypoint": entrypoint,
            "command": arguments if entrypoint or arguments else ["train"],
            "environment": {"PYTHONUNBUFFERED": "1", **launch.env, **self._env},
            "user": "0",
            "mounts": _mounts(launch, self._mounts),
            "network_mode": network,
            "hostname": launch.host,
            "extra_hosts": dict.fromkeys(job.hosts, "127.0.0.1"),
            "labels": {LABEL: job.request["TrainingJobName"]},
            "shm_size": "2g",  # Docker's 64 MB is too little for NCCL and for worker processes.
        }

    def _server_options(self, launch: ServerLaunch, sockets: Path) -> dict[str, Any]:
        from docker.types import Mount

        # On this machine's network, the server's port would be open to other machines.
        network = None if self._network == "host" else self._network
        port = {"SAGEMAKER_BIND_TO_PORT": str(_SERVING_PORT)}
        return {
            "command": ["serve"],
            "environment": {"PYTHONUNBUFFERED": "1", **launch.env, **self._env, **port},
            "user": "0",
            "mounts": [
                Mount(f"{OPT_ML}/model", str(launch.root / "model"), "bind", read_only=True),
                Mount(_RELAY, str(sockets), "bind"),
            ],
            "network_mode": "none" if launch.isolated else network,
            "labels": {LABEL: launch.name},
            "shm_size": "2g",
        }


def for_framework(runner: Runner, scenario: Scenario) -> Runner:
    """Follow an estimator's `framework_version`, or warn that `runner` does not."""
    if (framework := Framework.of(scenario.request)) is None:
        return runner
    docker = runner if isinstance(runner, DockerRunner) else None
    nearest = framework.nearest(gpus=_wants_gpus(docker._gpus if docker else None))
    if docker and docker._image in (None, framework.image):
        if docker._image or _has_image(framework.image):
            return runner
        runner = docker = copy.copy(docker)
        docker._image = nearest
    if docker and docker._image == nearest:
        news = (
            f"it runs here in the nearest image, {nearest}. SageMaker would run AWS's own; to run "
            "the same there, push this one and give it as image_uri"
        )
    else:
        instead = f"names {docker._image}" if docker else "uses no image"
        news = f"the session's runner {instead}. The nearest image is {nearest}"
    message = f"the estimator asks for {framework}, and {news}"
    scenario.notify(message)
    # A tuner, or `fit(logs=False)`, shows no log.
    warnings.warn(message, stacklevel=1)
    return runner


def _wants_gpus(asked: bool | None) -> bool:
    return _NVIDIA_CONTROL.exists() if asked is None else asked


def _has_image(image: str) -> bool:
    with closing(_connect()) as client, _explained(f"cannot look for the image {image}"):
        return bool(client.images.list(image))


class _Container:
    def __init__(self, container: Any) -> None:
        self._container = container
        # Attached before the start, so that nothing is missed whatever the logging driver.
        self._output = container.attach(stream=True)
        container.start()
        self._code: int | None = None
        threading.Thread(target=self._wait, name="emulator-wait", daemon=True).start()

    def start_relay(self) -> None:
        from docker.errors import APIError

        script = Path(relay.__file__).read_text(encoding="utf-8")
        command = ["python3", "-I", "-c", script, f"{_RELAY}/socket", str(_SERVING_PORT)]
        with suppress(APIError):  # The container has ended, and its own log says why.
            found = self._container.exec_run(["python3", "-V"]).exit_code == 0
            if not found and self._container.top()["Processes"]:
                raise EmulatorError(
                    "the image has no python3, through which the emulator reaches its server",
                    "install it in the image",
                )
            self._container.exec_run(command, detach=True)

    def output(self) -> Iterator[bytes]:
        with suppress(OSError), closing(self._output):
            yield from self._output

    def poll(self) -> int | None:
        return self._code

    def terminate(self) -> None:
        self.kill("SIGTERM")

    def kill(self, signal: str = "SIGKILL") -> None:
        with suppress(OSError):  # It may have just ended.
            self._container.kill(signal)

    def _wait(self) -> None:
        try:
            self._code = int(self._container.wait()["StatusCode"])
        except Exception:  # The engine has gone, and its containers with it.
            self._code = 125


def _mounts(launch: HostLaunch, extra: Mapping[str, Path]) -> list[Any]:
    """Mount folder by folder, so that code built into the image at /opt/ml/code stays visible."""
    from docker.types import Mount

    def mount(folder: Path, **options: bool) -> Any:
        return Mount(f"{OPT_ML}/{folder.relative_to(launch.root)}", str(folder), "bind", **options)

    own = [path for path in launch.root.iterdir() if f"{OPT_ML}/{path.name}" not in launch.shared]
    return [
        *(mount(folder) for folder in own),
        *(mount(folder, read_only=True) for folder in launch.read_only),
        *(Mount(path, str(folder), "bind") for path, folder in {**launch.shared, **extra}.items()),
    ]


def _connect() -> Any:
    try:
        import docker
    except ImportError as error:
        cause = "running in Docker needs the docker extra"
        raise EmulatorError(cause, "pip install 'pipemode[docker]'") from error
    try:
        return docker.from_env()
    except docker.errors.DockerException as error:
        remedy = "start it, and check DOCKER_HOST and your access"
        raise EmulatorError("cannot reach Docker", remedy, details=str(error)) from error


def _ensure_image(client: Any, image: str, notify: Notify, stop: StopRequest) -> None:
    """Pull only a name that has a registry: a stranger could own a bare one on Docker Hub."""
    from docker.errors import ImageNotFound

    try:
        client.images.get(image)
    except ImageNotFound:
        registry, slash, _ = image.partition("/")
        if not (slash and ("." in registry or ":" in registry)):
            raise EmulatorError(f"Docker has no image {image}", how_to_get(image)) from None
        notify(f"pulling {image}")
        with stop.at_once():
            client.images.pull(image)


def _clean_up(client: Any, name: str, owned: tuple[str, list[str], str], notify: Notify) -> None:
    try:
        remove_container(client, name)
        restore_owner(client, *owned)
    except OSError as error:
        notify(f"could not remove the container {name} and make its files yours: {error}")


@contextmanager
def _explained(what: str) -> Iterator[None]:
    from docker.errors import DockerException

    try:
        yield
    except (DockerException, OSError) as error:
        raise EmulatorError(f"{what}: {getattr(error, 'explanation', None) or error}") from error
