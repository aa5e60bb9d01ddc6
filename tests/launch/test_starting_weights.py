"""A pretrained encoder's weights and `train.init_from`, from the launcher to the trained model."""

import json
import logging
import shutil
import tarfile
import threading

import keras
import numpy as np
import pytest

import local_pipe_emulator as emulator
from pipemode.errors import ConfigError
from pipemode.fields.base import Spec
from pipemode.job.file.load import load_job
from pipemode.launch.aws.submit import Upload
from pipemode.launch.local import LocalLaunch
from pipemode.models.pretrained import backbone
from pipemode.trainer.run import train
from tests.released.recipes import JOBS, MADE
from tests.support.encoders import real, write_encoder
from tests.support.jobs import change_rows, edit, last_checkpoint
from tests.support.launching import KEYS, held_out, write_job

MODEL = """
import keras
import numpy as np
from pipemode.models.pretrained import backbone

def build(inputs, target, encoder, frozen=True, units=4, norms=1):
    x = frames = keras.Input(inputs["image-ref"].shape, dtype="uint8")
    x = backbone(encoder, inputs["image-ref"], frozen=frozen)(x)
    x = keras.layers.Flatten()(x)
    for n in range(norms):
        x = keras.layers.LayerNormalization(name=f"norm{n}", center=False, trainable=False)(x)
    own = keras.layers.Dense(units, trainable=False, name="own")
    x = keras.layers.Dense(3)(own(x))
    own.kernel.assign(np.random.default_rng().normal(size=own.kernel.shape))  # Not seeded.
    return keras.Model(frames, x)
"""


def write(folder, **train):
    write_encoder(folder / "tiny")
    (folder / "model.py").write_text(MODEL)
    channels = KEYS["channels"] | {"validation": held_out(folder)}
    keys = {"model": "model.py:build", "model_args": {"encoder": "tiny"}, "channels": channels}
    return write_job(folder, window=None, train=KEYS["train"] | train, **keys)


def run(path, out, *settings):
    """As `pipemode run` does, but in this process, and with no SavedModel."""
    job = load_job(path, settings)
    launch = LocalLaunch(job, path.parent)
    launch.out = out
    keras.utils.clear_session(free_memory=False)
    with (
        launch.request() as request,
        emulator.serve(request) as served,
        pytest.MonkeyPatch.context() as patch,
    ):
        launch.begin(out)
        patch.setenv("SAGEMAKER_BASE_DIR", str(served.root))
        patch.setattr("pipemode.trainer.run.export", lambda network, *_, **__: kept.append(network))
        kept, stop, store = [], threading.Event(), out / "checkpoints"
        train(job, root=served.root, folder=path.parent, stop=stop, checkpoints=store)
    model = kept[0].model()
    model.save(out / "model.keras")
    with tarfile.open(out / "model.tar.gz", "w:gz") as archive:
        archive.add(out / "model.keras", "model.keras")
    return {variable.path: variable.numpy() for variable in model.weights}


def changed(one, other):
    return {key.partition("/")[0] for key in one if not np.array_equal(one[key], other[key])}


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    """A job's folder with a finished run in `out`, and that run's weights."""
    folder = tmp_path_factory.mktemp("frozen")
    return folder, run(write(folder), folder / "out")


@pytest.fixture
def job(frozen, tmp_path):
    return shutil.copytree(frozen[0], tmp_path / "copy") / "job.yaml"


def test_frozen_weights_are_left_out_of_checkpoints_and_the_run_resumes(frozen, job):
    out, saved = job.parent / "out", last_checkpoint(job.parent / "out")
    copies = [own for group, own in saved.arrays.items() if group == "model" or "best" in group]
    assert len(copies) == 2
    for arrays in copies:
        assert [array.shape for array in arrays if array.size] == [
            (32,),
            (32, 4),
            (4,),
            (4, 3),
            (3,),
        ]
    assert changed(frozen[1], run(job, out, "train.epochs=2")) == {"dense"}


def test_a_rerun_notices_other_weights(job):
    write_encoder(job.parent / "tiny", seed=1)
    with pytest.raises(ConfigError, match=r"weights that model_args\.encoder names have changed"):
        run(job, job.parent / "out")
    # The trainer finds it by itself too, as it must for an encoder that the code names.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pipemode.job.saved.rerun.Recipe.changed", lambda *_: [])
        with pytest.raises(ConfigError, match="the encoder's frozen weights have changed"):
            run(job, job.parent / "out")


def test_fine_tuning_starts_from_the_frozen_run_and_resumes_without_it(frozen, job, caplog):
    caplog.set_level(logging.INFO, "pipemode")
    edit(job, model_args={"frozen": 2}, train={"init_from": "out", "learning_rate": 1e-5})
    write_encoder(job.parent / "tiny", seed=1)  # So that even the fixed stages are init_from's.
    tuned = run(job, job.parent / "tuned")
    assert {name.partition("_")[0] for name in changed(frozen[1], tuned)} == {"stage3", "dense"}
    for key, weights in tuned.items():
        np.testing.assert_allclose(weights, frozen[1][key], atol=1e-4)
    assert "starting from the weights of out: all " in caplog.text

    shutil.copy(job.parent / "tuned" / "model.tar.gz", job.parent / "out")
    with pytest.raises(ConfigError, match=r"weights that train\.init_from names have changed"):
        run(job, job.parent / "tuned")
    caplog.clear()
    shutil.rmtree(job.parent / "out")
    assert changed(tuned, run(job, job.parent / "tuned")) == set()
    assert "starting from" not in caplog.text
    with pytest.raises(ConfigError, match=r"^train\.init_from: .* is missing"):
        run(job, job.parent / "other")


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("units=5", r"layer 'own' have shapes \[\(32, 4\), \(4,\)\] there and \[\(32, 5\), \(5,"),
        ("norms=0", "this job's model has no place for its layer 'norm0'"),
        ("norms=2", "it has no weights for this job's layer 'norm1'"),
    ],
)
def test_a_model_that_differs_is_refused_by_its_layer(job, setting, said):
    with pytest.raises(ConfigError, match=f"^train.init_from out: .*{said}"):
        run(job, job.parent / "tuned", "train.init_from=out", f"model_args.{setting}")


def test_the_heads_statistics_are_kept_for_other_labels(tmp_path):
    write_encoder(tmp_path / "tiny")
    arguments = {"encoder": "tiny", "stages": 1}
    path = write_job(tmp_path, model="encoder_head", model_args=arguments, window=None)
    first = run(path, tmp_path / "out")
    change_rows(tmp_path / "data" / "any", "train", lambda n, _: {"label": [100 * n, 1, 2]})
    tuned = run(path, tmp_path / "tuned", "train.init_from=out", "model_args.frozen=false")
    (shift,) = [key for key in first if key.startswith("einsum_dense") and key.endswith("bias")]
    np.testing.assert_allclose([first[shift], tuned[shift]], [[5.5, 1, 2]] * 2)
    assert "stem" in changed(first, tuned)


def test_a_released_export_in_s3_is_a_start(tmp_path, s3, bucket):
    s3.upload_file(str(MADE / "model.tar.gz"), bucket, "job/output/model.tar.gz")
    settings = [f"train.init_from=s3://{bucket}/job", "train.epochs=1", "train.learning_rate=1e-9"]
    found = run(JOBS / "windows" / "job.yaml", tmp_path / "out", *settings)
    folder = emulator.unpack(MADE / "model.tar.gz", tmp_path / "released")
    released = keras.saving.load_model(folder / "model.keras").get_weights()
    for ours, theirs in zip(found.values(), released, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_they_go_to_s3_once_as_a_channel_of_an_isolated_job(job, aws_job, account, s3, bucket):
    settings = load_job(aws_job({"network_isolation": True})).sagemaker.model_dump()
    ours = load_job(job, ["train.init_from=out"]).with_sagemaker(**settings)
    sent, said = [], []
    for _ in range(2):
        with Upload(ours, job.parent, account, said.append).request() as request:
            sent += [one for one in request["InputDataConfig"] if one["ChannelName"] == "weights"]
    assert sent[0] == sent[1] and sent[0]["InputMode"] == "File"
    assert sum(line.startswith("uploading") and " to s3" in line for line in said) == 1
    prefix = sent[0]["DataSource"]["S3DataSource"]["S3Uri"].removeprefix(f"s3://{bucket}/")
    keys = [item["Key"] for item in s3.list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]]
    assert [key.removeprefix(prefix) for key in keys] == [
        *("encoder/config.json", "encoder/encoder.json", "encoder/model.safetensors"),
        *("encoder/preprocessor_config.json", "init_from/model.keras"),
    ]
    assert json.loads(s3.get_object(Bucket=bucket, Key=keys[1])["Body"].read())["source"] == "tiny"


@pytest.mark.outside
def test_a_job_trains_on_real_weights_that_it_could_not_fetch_itself(tmp_path, pipemode):
    offline = {"environment": {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}}
    keys = {"model": "encoder_head", "model_args": {"encoder": real(), "stages": 2}}
    path, out = write_job(tmp_path, sagemaker=offline, **keys), tmp_path / "out"
    assert pipemode("run", path, "--out", out).exit_code == 0
    revision = json.loads((out / "encoder.json").read_text())["revision"]
    assert f"(revision {revision}) gives 2×2×128 features" in (out / "run.log").read_text()
    folder = emulator.unpack(out / "model.tar.gz", tmp_path / "model")
    encoder = keras.saving.load_model(folder / "model.keras").get_layer("encoder")
    encoder = encoder.get_layer("backbone_0")
    frames = np.arange(256, dtype="uint8").reshape(1, 16, 16, 1)
    expected = backbone(real(), Spec((16, 16, 1), "uint8"), frozen=True, stages=2)(frames)
    np.testing.assert_array_equal(np.ravel(encoder(frames)), np.ravel(expected))


def test_another_meaning_of_encoder_in_a_users_model_is_left_alone(job):
    with LocalLaunch(load_job(job, ["model_args.encoder=lstm"]), job.parent).request() as request:
        assert [one["ChannelName"] for one in request["InputDataConfig"]] == ["train", "validation"]
