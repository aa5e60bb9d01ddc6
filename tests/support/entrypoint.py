"""An /opt/ml laid out by hand, and the image's entrypoint run on it as a process."""

import json
import os
import subprocess
import sys

ENTRYPOINT = [sys.executable, "-m", "pipemode.runtime"]


class Machine:
    def __init__(self, root):
        self.root = root
        for folder in ("input/config", "model", "output/data", "code"):
            (root / folder).mkdir(parents=True)
        self._config("inputdataconfig", {"train": {"TrainingInputMode": "Pipe"}})
        self.hyperparameters()
        self.resources()

    def hyperparameters(self, **values):
        self._config("hyperparameters", values)

    def resources(self, **values):
        self._config("resourceconfig", {"current_host": "algo-1", "hosts": ["algo-1"], **values})

    def script(self, files, **hyperparameters):
        """The first of `files` is the one to run."""
        for name, text in files.items():
            (self.root / "code" / name).write_text(text)
        self.hyperparameters(**{"sagemaker_program": next(iter(files))} | hyperparameters)

    def start(self, env=None, **options):
        env = {**os.environ, "SAGEMAKER_BASE_DIR": str(self.root), **(env or {})}
        return subprocess.Popen([*ENTRYPOINT, "train"], env=env, text=True, **options)

    def run(self, **env):
        with self.start(env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            output = process.communicate()
        return subprocess.CompletedProcess(process.args, process.returncode, *output)

    def failure(self):
        path = self.root / "output" / "failure"
        return path.read_text() if path.exists() else None

    def _config(self, name, values):
        (self.root / "input" / "config" / f"{name}.json").write_text(json.dumps(values))
