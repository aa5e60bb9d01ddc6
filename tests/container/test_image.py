"""The real CPU image, with no network inside the container."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import docker
import pytest
from ruamel.yaml import YAML

from pipemode.demo.data import write_job as write_windows_job
from pipemode.job.file.load import load_job
from pipemode.launch.local import serve_job
from pipemode.stream.cache.lasting import cache_folder
from tests.support.entrypoint import Machine
from tests.support.image import docker_run, members
from tests.support.jobs import edit
from tests.support.launching import held_out, write_job
from tests.support.tracks import tracks_job

pytestmark = [pytest.mark.docker, pytest.mark.xdist_group("image")]
PIPEMODE = Path(sys.executable).with_name("pipemode")


def run_on_docker(job, image, out):
    command = [PIPEMODE, "run", job, "--on", "docker", "--image", image]
    return subprocess.Popen([*command, "--out", out], stdout=subprocess.PIPE, text=True)


def test_the_windows_job_stops_cleanly_then_resumes_to_a_model(image, tmp_path):
    job = write_windows_job(tmp_path, size=64, train_clips=2, validation_clips=1, frames=20)
    keys = YAML(typ="safe", pure=True).load(job.read_text())
    keys["name"], keys["sagemaker"] = f"image-test-{os.getpid()}", {"network_isolation": True}
    out, engine = tmp_path / "out", docker.from_env()

    def containers():
        return engine.containers.list(all=True, filters={"name": keys["name"]})

    keys["train"] |= {"epochs": 10_000, "early_stopping": None}
    YAML().dump(keys, job)
    with run_on_docker(job, image, out) as run:
        assert any(line.startswith("epoch 1/") for line in run.stdout)
        assert [item.attrs["HostConfig"]["NetworkMode"] for item in containers()] == ["none"]
        run.send_signal(signal.SIGINT)
        rest = run.stdout.read()
    assert run.returncode == 130
    assert "stopped; run the job again" in rest
    assert "Traceback" not in rest

    keys["train"]["epochs"] = 3 + len(re.findall("^epoch ", rest, re.MULTILINE))
    YAML().dump(keys, job)
    with run_on_docker(job, image, out) as run:
        log = run.stdout.read()
    assert run.returncode == 0, log
    assert re.search(r"resum.* step [1-9]", log)
    assert {"1/saved_model.pb", "model.keras"} <= members(out / "model.tar.gz")
    assert {path.lstat().st_uid for path in out.rglob("*")} == {os.getuid()}
    assert containers() == []


def test_bad_data_leaves_its_cause_in_the_failure_file(image, tmp_path):
    job = load_job(write_job(tmp_path))
    next((tmp_path / "data").glob("frame 3+*")).write_bytes(b"not an image")
    with serve_job(job, tmp_path, tmp_path / "ml") as served:
        run = docker_run(image, served.root, "--user", f"{os.getuid()}")
        failure = (served.root / "output" / "failure").read_text()
    assert run.returncode == 1
    assert failure.startswith("channel 'train', epoch 0, ")
    assert "image-ref" in failure.splitlines()[0]


def test_the_image_for_estimators_refuses_a_job_file(tf215_image, tmp_path):
    with serve_job(load_job(write_job(tmp_path)), tmp_path, tmp_path / "ml") as served:
        run = docker_run(tf215_image, served.root, "--user", f"{os.getuid()}")
    assert "training failed: a job file needs Keras 3, and this is Keras 2; use" in run.stderr


def test_a_script_installs_its_requirements_and_gets_text_as_text(image, tmp_path):
    machine, text = Machine(tmp_path / "ml"), 'it\'s "$(id)" `id`'
    script = "import json, sys, six; print(json.dumps(sys.argv[1:]))"
    machine.script({"train.py": script, "requirements.txt": "--no-index\nsix\n"}, note=text)
    run = docker_run(image, machine.root, "--user", f"{os.getuid()}")
    assert run.returncode == 0, run.stderr
    assert "Requirement already satisfied: six" in run.stdout
    assert json.loads(run.stdout.splitlines()[-1]) == ["--note", text]


def test_the_image_is_small_and_pip_misses_nothing_in_it(image):
    engine = docker.from_env()
    assert sum(layer["Size"] for layer in engine.images.get(image).history()) <= 2.2e9
    found = engine.containers.run(
        image, ["check"], entrypoint="pip", network_mode="none", remove=True
    )
    assert found.strip() == b"No broken requirements found."


def test_the_cpu_image_refuses_a_gpu_instance(image, tmp_path):
    machine = Machine(tmp_path / "ml")
    run = docker_run(image, machine.root, "-e", "PIPEMODE_INSTANCE_TYPE=ml.g5.xlarge")
    assert run.returncode == 1
    assert machine.failure().startswith("TensorFlow sees no GPU on ml.g5.xlarge: this is the CPU")


def test_a_manifest_trains_in_file_and_fastfile_mode(image, tmp_path):
    channels = {
        "train": {"manifest": "data/train.manifest", "mode": "FastFile"},
        "validation": held_out(tmp_path) | {"mode": "File"},
    }
    run = run_on_docker(write_job(tmp_path, channels=channels), image, tmp_path / "out")
    log = run.communicate()[0]
    assert run.returncode == 0, log
    assert " val_loss=" in (tmp_path / "out" / "run.log").read_text()
    assert "model.keras" in members(tmp_path / "out" / "model.tar.gz")


def test_a_job_trains_on_videos_and_their_tracks(image, tmp_path):
    run = run_on_docker(tracks_job(tmp_path, shuffle=True), image, tmp_path / "out")
    log = run.communicate()[0]
    assert run.returncode == 0, log
    assert "model.keras" in members(tmp_path / "out" / "model.tar.gz")
    assert not list(tmp_path.rglob("*.png"))


def test_containers_share_the_users_cache(image, tmp_path):
    job = edit(tracks_job(tmp_path), train={"cache": "frames", "epochs": 1})
    for out, found in (("first", 0), ("second", 44)):
        run = run_on_docker(job, image, tmp_path / out)
        assert f"the cache already had {found} of 44 frames" in run.communicate()[0]
    assert [file.stat().st_uid for file in cache_folder().iterdir()] == [os.getuid()]
