import json
import random

import pytest

from pipemode import ConfigError
from pipemode.job.file.load import load_job
from pipemode.job.file.overrides import override, read_overrides
from pipemode.job.saved import bundle
from tests.support.launching import KEYS, write_job

LAUNCHERS = {
    "v2": str,
    "v2 script mode": json.dumps,
    "v3": lambda value: value if isinstance(value, str) else json.dumps(value),
    "tuning job, categorical": lambda value: json.dumps(str(value)),
}


def incompressible(size):
    return f"DATA = '{random.Random(0).randbytes(size).hex()}'\n"


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_job_and_its_code_survive_the_trip(tmp_path, launcher):
    files = {
        "model.py": "import numpy, layers\nfrom parts import head  # é\n" + incompressible(9000),
        "layers.py": "import model\n",
        "parts/__init__.py": "",
        "parts/head.py": "from . import sizes\n",
        "parts/sizes.py": "",
    }
    (tmp_path / "parts").mkdir()
    for name, text in (files | {"unused.py": ""}).items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    job = load_job(write_job(tmp_path, model="model.py:build"))

    sent = {key: LAUNCHERS[launcher](value) for key, value in bundle.pack(job, tmp_path).items()}
    keys, carried = bundle.unpack(sent)

    assert len(sent) > 3
    assert max(map(len, sent.values())) <= 2500
    assert override(keys, read_overrides(sent)) == job
    assert carried == {name: text.encode() for name, text in files.items()}


def test_code_too_large_for_hyperparameters_travels_as_an_asset(tmp_path):
    (tmp_path / "model.py").write_text(incompressible(200_000))
    with pytest.raises(ConfigError, match=r"list model\.py under 'assets'"):
        bundle.pack(load_job(write_job(tmp_path, model="model.py:build")), tmp_path)
    job = load_job(write_job(tmp_path, model="model.py:build", assets=["model.py"]))
    assert bundle.unpack(bundle.pack(job, tmp_path)).files == {}


def test_a_syntax_error_is_found_before_launch(tmp_path):
    (tmp_path / "model.py").write_text("def build(:\n")
    with pytest.raises(ConfigError, match=r"model\.py is not valid Python: .*line 1"):
        bundle.pack(load_job(write_job(tmp_path, model="model.py:build")), tmp_path)


def test_a_cut_or_newer_job_is_refused(tmp_path):
    sent = bundle.pack(load_job(write_job(tmp_path)), tmp_path)
    with pytest.raises(ConfigError, match="cut or changed"):
        bundle.unpack(sent | {"pipemode_job_00": sent["pipemode_job_00"][:-8]})
    with pytest.raises(ConfigError, match="format '2' and this image reads format 1"):
        bundle.unpack(sent | {"pipemode_format": "2"})


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_flat_hyperparameters_override_the_job(launcher):
    flat = {
        "epochs": 7,
        "learning_rate": 1e-05,
        "loss": "mae",
        "xla": False,
        "tensorboard": True,
        "metrics": ["mae", "mse"],
        "window.length": 2,
        "width": 48,
        "model_args.dropout": 0.5,
        "sagemaker_region": "us-east-1",
        "_tuning_objective_metric": "val_loss",
    }
    sent = {name: LAUNCHERS[launcher](value) for name, value in flat.items()}
    job = override(KEYS | {"model_args": {"width": 8}}, read_overrides(sent))
    train = job.train
    assert (train.epochs, train.learning_rate, train.loss) == (7, 1e-05, "mae")
    assert (train.xla, train.tensorboard, train.metrics) == (False, True, ["mae", "mse"])
    assert (train.batch_size, job.window.length) == (4, 2)
    assert job.model_args == {"width": 48, "dropout": 0.5}


def test_a_model_argument_may_be_set_to_none():
    job = override(KEYS | {"model_args": {"width": 8}}, read_overrides({"width": "None"}))
    assert job.model_args == {"width": None}


def test_a_hyphen_may_stand_for_an_underscore():
    assert override(KEYS, {"batch-size": 9}).train.batch_size == 9


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("epoch", "3", "unknown hyperparameter 'epoch'; did you mean 'epochs'?"),
        ("epochs", "many", "hyperparameter 'epochs': train.epochs: should be a valid integer"),
        ("window.size", "4", "unknown key 'size'; did you mean 'length'?"),
        ("channels.train.gzip", "true", "unknown hyperparameter 'channels.train.gzip'"),
    ],
)
def test_a_wrong_hyperparameter_is_named(name, value, message):
    with pytest.raises(ConfigError) as error:
        override(KEYS, read_overrides({name: value}))
    assert message in str(error.value)
