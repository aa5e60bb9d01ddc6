"""The entrypoint with a job in the hyperparameters, as a process."""

import pytest

import local_pipe_emulator as emulator
from pipemode.job.file.load import load_job
from pipemode.job.saved import bundle
from pipemode.launch.local import ENTRYPOINT, LocalLaunch
from tests.support.entrypoint import Machine
from tests.support.launching import write_job

MODEL = """
from pathlib import Path
import keras
from sizes import UNITS

def build(inputs, target, note):
    print("built with", note, Path(__file__).with_name("words.txt").read_text(), UNITS)
    x = keras.Input(inputs["image-ref"].shape)
    return keras.Model(x, keras.layers.Dense(UNITS)(keras.layers.Flatten()(x)))
"""


def test_a_tuning_trial_trains_the_users_model_with_its_overrides(tmp_path):
    for name, text in {"model.py": MODEL, "sizes.py": "UNITS = 3", "words.txt": "asset"}.items():
        (tmp_path / name).write_text(text)
    path = write_job(
        tmp_path, model="model.py:build", model_args={"note": ""}, assets=["words.txt"]
    )
    lines = []
    with LocalLaunch(load_job(path), tmp_path).request() as request:
        flat = {"epochs": '"2"', "note": "$(date)", "_tuning_objective_metric": "loss"}
        request["HyperParameters"] |= flat
        runner = emulator.ProcessRunner([*ENTRYPOINT, "train"])
        result = emulator.run_job(request, runner, out=tmp_path / "out", log=lines.append)

    assert result.status == "Completed", result.failure_reason
    assert "built with $(date) asset 3" in lines
    assert result.fifos_opened == {"train": 2}
    assert result.model.is_file()
    trials = [folder.name for folder in (tmp_path / "out" / "checkpoints").iterdir()]
    assert trials == [request["TrainingJobName"]]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "ml")


def test_hyperparameters_with_no_job_are_explained(machine):
    assert machine.run().returncode == 1
    assert machine.failure().startswith("the hyperparameters hold neither a job nor a script")


def test_damaged_configuration_is_named(machine):
    (machine.root / "input/config/hyperparameters.json").write_text("{")
    assert machine.run().returncode == 1
    assert "hyperparameters.json is not valid JSON" in machine.failure()


def test_a_misspelt_hyperparameter_fails_the_job(machine, tmp_path):
    machine.hyperparameters(**bundle.pack(load_job(write_job(tmp_path)), tmp_path), epoch="2")
    assert machine.run().returncode == 1
    assert machine.failure() == "unknown hyperparameter 'epoch'; did you mean 'epochs'?\n"


def test_a_gpu_instance_without_a_gpu_fails_before_the_script_starts(machine):
    machine.script({"train.py": "open('../model/started', 'w')"})
    machine.resources(current_instance_type="ml.g5.xlarge")

    assert machine.run(CUDA_VISIBLE_DEVICES="-1").returncode == 1
    assert machine.failure().startswith("TensorFlow sees no GPU on ml.g5.xlarge: ")
    assert not (machine.root / "model" / "started").exists()

    assert machine.run(PIPEMODE_ALLOW_CPU="1").returncode == 0
    assert machine.failure() is None
    assert (machine.root / "model" / "started").exists()
