"""Script mode: the programs that install and run a user's own script.

sagemaker-training fetches the sources and works out the arguments and `SM_*` variables. Its
runner is not used, as that neither passes SIGTERM on nor puts a failure's cause first.
"""

import json
import os
import shlex
import site
import sys
import sysconfig
import venv
from functools import partial
from pathlib import Path
from typing import Any

from pipemode.channels import layout
from pipemode.channels.cluster import read_cluster
from pipemode.errors import ConfigError
from pipemode.job.saved import bundle
from pipemode.runtime import porting, s3_paths
from pipemode.runtime.child import Program
from pipemode.runtime.stop import StopSignal

# pip has printed the cause by then, and a traceback would bury it.
_INSTALL = """
import sys
from sagemaker_training import errors, modules
try:
    getattr(modules, sys.argv[1])(".")
except errors.ClientError:
    sys.exit(1)
"""
_PACKAGE = Path(__file__).parents[1]
_ALIAS = _PACKAGE / "runtime" / "alias"
# A line of a .pth file, which every Python of that environment runs before it imports anything.
_IMPORT_PACKAGE = (
    f"import sys; sys.path.insert(0, {str(_PACKAGE.parent)!a}); import pipemode; del sys.path[0]\n"
)
_LOOKUP_SECONDS = 15 * 60
_MIRRORED = "sagemaker_multi_worker_mirrored_strategy_enabled"
_NO_TORCHRUN = "this image does not start torchrun; start it as training/pytorch does"
_UNSUPPORTED = (
    "sagemaker_mpi_enabled",
    "sagemaker_parameter_server_enabled",
    "sagemaker_distributed_dataparallel_enabled",
)


def script_programs(root: Path, stop: StopSignal) -> list[Program]:
    try:
        # Importing it reads SAGEMAKER_BASE_DIR and makes folders, so it waits until now.
        from sagemaker_training import environment
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"script mode needs {error.name}, which the image has",
            "run the job in Docker, or: pip install sagemaker-training",
        ) from None
    given = environment.read_hyperparameters()
    given = {key: value for key, value in given.items() if not key.startswith(bundle.PREFIX)}
    if (trial := layout.trial_name(given)) and str(given.get("model_dir")).startswith("s3://"):
        given["model_dir"] = f"{given['model_dir']}/{trial}/model"
    toolkit = environment.Environment(hyperparameters=given)
    code = root / "code"
    name = _fetch(toolkit, code)
    variables = _cluster_variables(root, toolkit, stop)
    if s3_paths.needs_local_paths(code):
        local = partial(s3_paths.local_path, root / "output" / "data", toolkit.current_host)
        if "model_dir" in given:
            given["model_dir"] = local("--model_dir", given["model_dir"])
            toolkit = environment.Environment(hyperparameters=given)
        variables["SM_MODULE_DIR"] = local("SM_MODULE_DIR", toolkit.module_dir)
    variables = toolkit.to_env_vars() | variables
    search = [str(code), str(_ALIAS), os.getenv("PYTHONPATH")]
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, search))

    python, programs = sys.executable, []
    is_package = (code / "setup.py").is_file() and not name.endswith(".sh")
    installs = is_package or (code / "requirements.txt").is_file()
    # AWS's example script has this name, and would be imported in the package's place.
    shadowed = any(code.rglob("pipemode.py"))
    if installs or shadowed:
        python = _layered_python(root / "venv", _IMPORT_PACKAGE if shadowed else "")
        variables["PATH"] = os.pathsep.join([str(Path(python).parent), os.getenv("PATH", "")])
    if installs:
        install = "install" if is_package else "install_requirements"
        command = [python, "-I", "-c", _INSTALL, install]
        programs.append(Program("pip install", command, cwd=code, group=True))

    arguments = toolkit.to_cmd_args()
    if is_package and name != "pipemode.py":
        command = [python, "-m", name.removesuffix(".py").replace("/", "."), *arguments]
    elif name.endswith(".py"):
        command = [python, name, *arguments]
    else:
        (code / name).chmod((code / name).stat().st_mode | 0o111)
        # The shell runs a script that has no #! line, and "$@" keeps each argument as it is.
        command = ["/bin/sh", "-c", 'exec "$0" "$@"', f"./{name}", *arguments]
    print(f"running {shlex.join([name, *arguments])}", flush=True)
    group = command[0] != python
    script = Program(name, command, code, variables, group=group, remedy=porting.remedy_for)
    return [*programs, script]


def _cluster_variables(root: Path, toolkit: Any, stop: StopSignal) -> dict[str, str]:
    """Wait for the other hosts, and give TF_CONFIG if the estimator asked for it."""
    asked = toolkit.additional_framework_parameters
    enabled = [name for name, value in asked.items() if str(value).lower() == "true"]
    if name := next((name for name in enabled if name in _UNSUPPORTED), None):
        cause = f"{name} is set, and this image has no such launcher"
        raise ConfigError(cause, porting.SEVERAL_HOSTS)
    if any("torch" in name for name in enabled):
        print(f"warning: {_NO_TORCHRUN}", flush=True)
    cluster = read_cluster(root)
    cluster.await_names(_LOOKUP_SECONDS, stop.event)
    config = {
        "cluster": {"worker": list(cluster.addresses.values())},
        "task": {"type": "worker", "index": cluster.index},
        "environment": "cloud",
    }
    return {"TF_CONFIG": json.dumps(config)} if _MIRRORED in enabled else {}


def _fetch(toolkit: Any, code: Path) -> str:
    """Unpack the sources, unless they are in place already, and return the script's name."""
    from sagemaker_training import errors, files, process

    source = toolkit.module_dir.removeprefix("file://")
    try:
        name: str = process.validate_entry_point(str(toolkit.user_entry_point or ""))
    except errors.ClientError as error:
        raise ConfigError(str(error)) from None
    try:
        files.download_and_extract(source, str(code))
    except Exception as error:  # It raises whatever boto3, tarfile and shutil do.
        raise ConfigError(
            f"cannot fetch the script's sources from {source}: {error}",
            "check sagemaker_submit_directory, and that the job's role may read it",
        ) from error
    if not (code / name).is_file() and not (code / "setup.py").is_file():
        found = ", ".join(sorted(path.name for path in code.iterdir())[:20]) or "nothing"
        raise ConfigError(
            f"the script {name!r} is not in {source}, which holds {found}",
            "check entry_point and source_dir",
        )
    return name


def _layered_python(folder: Path, startup: str) -> str:
    """A Python that sees this one's packages, installs beside them, and first runs `startup`.

    A container that runs as its caller cannot write to the image's, and a job that runs as a
    process must not change the user's.
    """
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": str(folder)}))
    (packages / "outer.pth").write_text(
        "".join(f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages())
        + startup
    )
    return str(folder / "bin" / "python")
