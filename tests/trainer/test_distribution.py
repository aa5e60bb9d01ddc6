"""Two logical devices, and two real worker processes, against plain Keras on one device."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import keras
import numpy as np
import pytest

import pipemode as pm
from local_pipe_emulator import serve, unpack
from pipemode.job.file.load import load_job
from pipemode.launch.local import LocalLaunch
from tests.support.jobs import edit, rows_job, train_here, windows_job
from tests.support.needs import REPOSITORY
from tests.support.reference import reference
from tests.support.running import run_local

TWO_DEVICES = """
import json, logging, sys
from pathlib import Path
import tensorflow as tf
from tests.support.jobs import train_here

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
logging.basicConfig(level=logging.INFO, stream=sys.stdout)
print(json.dumps(train_here(Path(sys.argv[1]), Path(sys.argv[1]).parent, export=True).fifos_opened))
"""
NORMALISED = """
import keras

def build(inputs, target):
    x = keras.Input((2,))
    length = keras.ops.norm(keras.layers.Dense(2, use_bias=False)(x), axis=1, keepdims=True)
    y = keras.layers.Dense(1)(keras.layers.BatchNormalization(momentum=0.5)(x))
    return keras.Model(x, y + length)  # The gradient of a length is NaN at zero, as filler is.
"""
SIGNAL = """
import json, os, signal, keras

def callbacks():
    config = json.load(open(os.environ["SAGEMAKER_BASE_DIR"] + "/input/config/resourceconfig.json"))
    name = os.environ.get("SIGNAL") if config["current_host"] == "algo-2" else None

    def send(batch, logs):
        if name and batch == 1:
            os.kill(os.getpid(), getattr(signal, name))

    return [keras.callbacks.LambdaCallback(on_train_batch_end=send)]
"""
PLAIN = {"shuffle": 0, "optimizer": "sgd", "learning_rate_decay": 1}


def assert_same_weights(folder, weights):
    exported = keras.saving.load_model(folder / "model.keras").get_weights()
    for ours, plain in zip(exported, weights, strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-5)


def signalling(path):
    (path.parent / "signals.py").write_text(SIGNAL)
    return edit(path, train={"callbacks": "signals.py:callbacks"})


def on_two_devices(path):
    command = [sys.executable, "-c", TWO_DEVICES, path]
    output = subprocess.check_output(command, cwd=REPOSITORY, text=True)
    assert "on 2 CPU devices" in output
    assert json.loads(output.splitlines()[-1]) == {"train": 2, "validation": 2}
    return path.parent / "ml-0/model"


def test_two_devices_match_one_with_a_last_batch_of_one(tmp_path):
    path = windows_job(tmp_path, **PLAIN)  # 33 windows in batches of 8
    assert_same_weights(on_two_devices(path), reference(path, [[0, 1, 2]], 8)[0].weights)


def test_an_idle_device_spoils_neither_gradients_nor_batch_statistics(tmp_path):
    path = rows_job(tmp_path / "job", rows=3, model=NORMALISED, batch_size=1, **PLAIN)
    assert_same_weights(on_two_devices(path), train_here(path, tmp_path).weights())


def test_two_uneven_hosts_match_one_device_across_a_stop_on_one_of_them(tmp_path, monkeypatch):
    path = signalling(windows_job(tmp_path / "job", batch_size=7, **PLAIN))  # 22 and 11 windows
    lines = []
    with monkeypatch.context() as patch:
        patch.setenv("SIGNAL", "SIGTERM")
        assert run_local(path, tmp_path, hosts=2, log=lines.append).exit_code == 143, lines
    result = run_local(path, tmp_path, hosts=2, log=lines.append)
    assert result.status == "Completed", lines
    assert sum("resuming from step" in line for line in lines) == 1
    assert sum("exported" in line for line in lines) == 1
    assert list(result.fifos_by_host.values()) == [{"train": 2, "validation": 2}] * 2

    model, val_loss = reference(path, [[0, 2], [1]], 7)
    unpack(result.model, tmp_path / "model")
    assert_same_weights(tmp_path / "model", model.weights)
    (logged,) = [
        values for name, values in result.metrics.items() if "val" in name and "loss" in name
    ]
    assert logged[1:] == [pytest.approx(val_loss, rel=1e-3)]
    with pytest.raises(pm.ConfigError, match="the number of hosts was 2 and is now 1"):
        train_here(edit(path, train={"callbacks": None}), tmp_path)


def test_a_host_with_no_data_changes_nothing(tmp_path):
    path = windows_job(tmp_path / "job", **PLAIN)
    (path.parent / "model.py").write_text(
        "import keras\n"
        "def same(sample): return sample\n"
        "def build(inputs, target):\n"
        "    scale = [keras.layers.Rescaling(0.01), keras.layers.BatchNormalization(-1, 0.5)]\n"
        "    return keras.Sequential([*scale, keras.layers.Flatten(), keras.layers.Dense(3)])\n"
    )
    one_object = {"tfrecords": "data/validation", "distribution": "sharded"}
    edit(
        path,
        channels={"train": one_object, "validation": None},
        transforms=[{"map": "model.py:same"}],
        model="model.py:build",
        model_args=None,
        train={"learning_rate": 1e-4},
    )
    lines = []
    result = run_local(path, tmp_path / "two", hosts=2, log=lines.append)
    assert result.status == "Completed", lines
    assert any("algo-2" in line and "trained 0 windows" in line for line in lines)
    unpack(result.model, tmp_path / "model")
    assert_same_weights(tmp_path / "model", train_here(path, tmp_path / "one").weights())


@pytest.mark.parametrize(("name", "cause"), [("SIGKILL", "died"), ("SIGSTOP", "stopped answering")])
def test_a_dead_peer_is_named_by_the_host_that_survives(tmp_path, name, cause):
    """The hosts are started here, because the emulator would stop the survivor itself."""
    path = signalling(rows_job(tmp_path, epochs=1000))
    with ExitStack() as stack:
        request = stack.enter_context(
            LocalLaunch(load_job(path), tmp_path, hosts=2).request(checked=False)
        )
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            ports = {"algo-1": a.getsockname()[1], "algo-2": b.getsockname()[1]}
        addresses = json.dumps({host: f"127.0.0.1:{port}" for host, port in ports.items()})
        hosts = []
        for host in ports:
            served = stack.enter_context(serve(request, host=host))
            environ = {**os.environ, **served.env, "LOCAL_PIPE_HOSTS": addresses, "SIGNAL": name}
            command = [sys.executable, "-m", "pipemode.runtime.builtin"]
            process = stack.enter_context(subprocess.Popen(command, env=environ))
            stack.callback(process.kill)
            hosts.append((process, served.root))
        survivor, root = hosts[0]
        assert survivor.wait(180) == 1
        assert (root / "output/failure").read_text().startswith(f"host algo-2 has {cause}")
