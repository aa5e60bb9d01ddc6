"""`predict --on sagemaker`: the emulator takes its request, and the data is in moto's S3."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from base64 import b64encode
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from unittest import mock
from urllib.request import Request, urlopen

import numpy as np
import pytest
from typer.testing import CliRunner

from local_pipe_emulator import DockerRunner, session
from pipemode.cli.app import app
from pipemode.errors import ConfigError, PipeModeError, TrainingError
from pipemode.inference.output.shares import write_merged, write_share
from pipemode.inference.pipeline import Pipeline
from pipemode.launch.aws import training_job
from pipemode.launch.aws.account import Account
from pipemode.launch.hosting.archive import model_archive
from pipemode.runtime.predict import main
from pipemode.storage.locations import locate
from tests.inference.exports import write_manifest
from tests.launch.conftest import IMAGE
from tests.support.launching import ROLE
from tests.support.videos import write_numbered

PIPEMODE = [sys.executable, "-c", "from pipemode.cli.app import main; main()"]


class InThisProcess:
    """Runs each host's program to its end, one after another, to load TensorFlow only once."""

    def seen_as(self, root):
        return str(root)

    @contextmanager
    def start(self, launch):
        with mock.patch.dict(os.environ, launch.env, SAGEMAKER_BASE_DIR=str(launch.root)):
            try:
                code = main(SimpleNamespace(requested=False))
            except PipeModeError as error:
                (launch.root / "output" / "failure").write_text(str(error))
                code = 1
        yield SimpleNamespace(output=list, poll=lambda: code)


def pipemode(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def there(tmp_path, bucket, monkeypatch):
    """The options that send a command to the emulator."""
    with session(InThisProcess(), folder=tmp_path / "home") as local:
        account = Account(session=local)
        for module in ("launch.hosting.destination", "cli.batch"):
            monkeypatch.setattr(f"pipemode.{module}.Account", lambda region=None: account)
        monkeypatch.setattr(training_job, "POLL_SECONDS", 0.02)
        yield (
            "--on",
            "sagemaker",
            "--role",
            ROLE,
            "--image",
            IMAGE,
            "--s3-prefix",
            f"s3://{bucket}/p",
        )


@pytest.fixture(scope="module")
def pipeline(pair):
    """Every host here would load the same model, which is most of what a test would cost."""
    loaded = Pipeline(pair.folder)
    with mock.patch("pipemode.inference.pipeline.Pipeline", return_value=loaded):
        yield loaded


@pytest.fixture
def data(footage, tmp_path):
    """Five sequences, whose references are written in several ways."""
    folder = shutil.copytree(footage, tmp_path / "data")
    shutil.copytree(folder / "frames/a", folder / "frames/é +%41")
    starts = ["frames/a", f"{folder}/frames/b", "../data/frames/é +%41", "./frames/b", "frames/a"]
    rows = [
        {"image-ref": f"{start}/{n}.png", "clip": f"clip {5 - at}"}
        for at, start in enumerate(starts)
        for n in range(5, 7 if start.endswith("b") else 10)
    ]
    write_manifest(folder / "mixed.manifest", rows)
    return folder


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def assert_same_rows(found, expected):
    def parts(rows):
        plain = [[row[k] for k in ("sequence", "frame", "source", "surface")] for row in rows]
        return plain, [[row["steering"], *row["motion"]] for row in rows]

    assert parts(found)[0] == parts(expected)[0]
    np.testing.assert_allclose(parts(found)[1], parts(expected)[1], atol=1e-5)


@pytest.mark.parametrize("kind", ["manifest", "folder", "pack in S3"])
def test_several_hosts_give_the_rows_of_one_machine(
    kind, pair, pipeline, data, there, bucket, tmp_path
):
    source = data / ("frames" if kind == "folder" else "mixed.manifest")
    if kind == "pack in S3":
        manifest, source = source, f"s3://{bucket}/pack"
        assert pipemode("pack", manifest, "--out", source).exit_code == 0
    out = tmp_path / "rows.jsonl"
    assert (
        pipemode("predict", pair.folder, source, "--out", out, *there, "--hosts", 4).exit_code == 0
    )
    expected = list(pipeline.rows(source))
    assert len({row["sequence"] for row in expected}) == (3 if kind == "folder" else 5)
    assert_same_rows(rows_of(out), expected)


def test_hosts_follow_tracks_that_are_inline_or_in_files(pair, pipeline, there, tmp_path):
    track = {"pipemode-track": 1, "frames": 6, "stretches": [[2, 6]], "runs": [[6, "road"]]}
    (tmp_path / "long.track").write_text(json.dumps(track | {"fps": 5, "stretches": None}))
    write_numbered(tmp_path / "a.mp4", 6, rate=10)
    labels = [{"surface": track, "clip": "a"}, {"surface-ref": "long.track", "clip": "b"}]
    manifest = write_manifest(tmp_path / "m.manifest", [{"video-ref": "a.mp4"} | x for x in labels])
    pipemode("predict", pair.folder, manifest, "--out", tmp_path / "r.jsonl", *there, "--hosts", 2)
    assert_same_rows(rows := rows_of(tmp_path / "r.jsonl"), list(pipeline.rows(manifest)))
    assert [row["time"] for row in rows] == [0.2, 0.3, 0.4, 0.5, 0, 0.2, 0.4]


def test_segments_and_totals_are_those_of_one_machine(pair, pipeline, there, tmp_path):
    (tmp_path / "videos").mkdir()
    for name, count in {"a": 9, "b": 5, "c": 7}.items():
        write_numbered(tmp_path / "videos" / f"{name}.mp4", count, rate=10)
    found = []
    for where in ((), (*there, "--hosts", 2)):
        segments, totals = (tmp_path / f"{name}{len(found)}.csv" for name in "st")
        files = "--out", tmp_path / "r.csv", "--segments", segments, "--summary", totals
        said = pipemode("predict", pair.folder, tmp_path / "videos", *files, *where).stdout
        assert "events in 3 recordings" in said
        cells = [line.split(",") for line in segments.read_text().splitlines()]
        found.append(([row[:4] for row in cells], len(totals.read_text().splitlines())))
    assert found[0] == found[1]
    assert (found[0][0][-1][::2], found[0][1]) == (["c.mp4", "0.7"], 4)


def test_a_host_that_fails_leaves_no_output_and_names_the_users_line(
    pair, pipeline, data, there, tmp_path
):
    manifest, out = data / "mixed.manifest", tmp_path / "rows.jsonl"
    manifest.write_text("\n\n" + manifest.read_text())
    (data / "frames/é +%41/6.png").write_bytes(b"not a picture")
    words = ("predict", pair.folder, manifest, "--out", out, *there, "--hosts", 2)
    with pytest.raises(TrainingError, match=r"failed: algo-1: .*mixed.manifest, line 11"):
        pipemode(*words)
    assert not out.exists()
    pipemode(*words, "--max-bad", 1)
    assert [row["source"] for row in rows_of(out) if "skipped" in row] == [
        "../data/frames/é +%41/6.png"
    ]


def test_after_ctrl_c_the_printed_command_gets_the_rows(pair, pipeline, data, there, tmp_path):
    out = tmp_path / "my rows.jsonl"
    with mock.patch.object(training_job.TrainingJob, "follow", side_effect=KeyboardInterrupt):
        result = pipemode("predict", pair.folder, data / "frames", "--out", out, *there)
    assert (result.exit_code, out.exists()) == (130, False)
    assert "billing" in result.stderr
    pipemode(*shlex.split(re.search("get its rows: pipemode (.*)", result.output)[1]))
    assert_same_rows(rows_of(out), list(pipeline.rows(data / "frames")))


def test_a_dry_run_or_a_mistake_uploads_nothing(pair, data, there, s3, bucket, tmp_path):
    words = ("predict", pair.folder, data / "frames", "--out", tmp_path / "rows.csv")
    request = json.loads(pipemode(*words, *there, "--hosts", 3, "--dry-run").stdout)
    assert request["ResourceConfig"]["InstanceCount"] == 3
    assert request["HyperParameters"]["data"].endswith("/frames/")
    with pytest.raises(ConfigError, match="--hosts needs --on sagemaker"):
        pipemode(*words, "--hosts", 3)
    with pytest.raises(ConfigError, match="no file or folder"):
        pipemode("predict", pair.folder, data / "none", *words[3:], *there)
    job = shutil.copytree(pair.job.parent, tmp_path / "job") / "job.yaml"
    job.write_text(job.read_text() + "sagemaker: {network_isolation: true}\n")
    with pytest.raises(ConfigError, match="network_isolation"):
        pipemode(*words, *there, "--job", job)
    numbers = pair.variant(tmp_path / "numbers")
    described = json.loads((numbers / "pipemode.json").read_text())
    del described["targets"]["surface"]
    (numbers / "pipemode.json").write_text(json.dumps(described))
    with pytest.raises(ConfigError, match="no segments"):
        pipemode("predict", numbers, *words[2:], *there, "--segments", tmp_path / "s.csv")
    assert "Contents" not in s3.list_objects_v2(Bucket=bucket)


def test_merging_keeps_arrays_and_counts_on_for_a_name_that_returns(tmp_path):
    def row(name, frame, value):
        return {"sequence": name, "frame": frame, "mask": np.full((2, 2), value, "float32"), "z": 1}

    write_share(
        [(0, row("a", 0, 0)), (0, row("a", 0, 1)), (3, row("b", 0, 4))], tmp_path, 0, ragged=False
    )
    write_share([(1, row("b", 0, 2))], tmp_path, 1, ragged=False)
    out = locate(tmp_path / "out.jsonl")
    with pytest.raises(ConfigError, match=r"left no rows-3\.jsonl"):
        write_merged(tmp_path, 3, out)
    write_share([(2, row("a", 0, 3))], tmp_path, 2, ragged=False)
    [masks] = write_merged(tmp_path, 3, out)
    rows = rows_of(tmp_path / "out.jsonl")
    assert [f"{row['sequence']}{row['frame']}" for row in rows] == ["a0", "a0", "b0", "a1", "b1"]
    assert list(rows[0]) == ["sequence", "frame", "mask", "z"]
    assert np.load(masks.text)[:, 0, 0].tolist() == [0, 1, 2, 3, 4]


def test_a_model_without_its_job_travels_with_the_one_given(pair, pipeline, data, tmp_path):
    undescribed = shutil.ignore_patterns("pipemode.json", "code")
    old = shutil.copytree(pair.folder, tmp_path / "old", ignore=undescribed)
    with model_archive(locate(old), pair.job) as archive:
        rows = list(Pipeline(archive.text).rows(data / "frames"))
    assert_same_rows(rows, list(pipeline.rows(data / "frames")))
    assert not (old / "pipemode.json").exists()


@pytest.mark.docker
def test_the_image_answers_alike_in_docker_on_an_endpoint_and_in_a_job(
    image, pair, pipeline, data, bucket, tmp_path, monkeypatch
):
    frames = sorted((data / "frames/b").iterdir())
    body = json.dumps(
        {"image-ref": [b64encode(file.read_bytes()).decode() for file in frames]}
    ).encode()
    expected = [row["steering"] for row in pipeline.rows(data / "frames/b")]

    def check(answer):
        found = [row["steering"] for row in json.load(answer)["predictions"]]
        np.testing.assert_allclose(found, expected, atol=1e-5)

    command = [*PIPEMODE, "deploy", pair.folder, "--on", "docker", "--image", image, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(line.split()[2] for line in process.stdout if line.startswith("serving at"))
            assert url.startswith("http://127.0.0.1:")
            check(
                urlopen(Request(f"{url}/invocations", body, {"Content-Type": "application/json"}))
            )
        finally:
            process.terminate()
        assert process.stdout.read().endswith("stopped serving\n")

    # The job's hosts reach moto on this machine's loopback.
    aws = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    with session(DockerRunner(image, aws, network="host"), folder=tmp_path / "home") as local:
        account = Account(session=local)
        monkeypatch.setattr("pipemode.launch.hosting.destination.Account", lambda region: account)
        monkeypatch.setattr(training_job, "POLL_SECONDS", 0.1)
        there = (
            "--on",
            "sagemaker",
            "--role",
            ROLE,
            "--image",
            IMAGE,
            "--s3-prefix",
            f"s3://{bucket}/p",
        )
        pipemode("deploy", pair.folder, *there)
        runtime = local.client("sagemaker-runtime")
        call = partial(
            runtime.invoke_endpoint, EndpointName="model", ContentType="application/json"
        )
        check(call(Body=body)["Body"])
        with pytest.raises(runtime.exceptions.ModelError, match=r"client error \(400\)"):
            call(Body=b"{")
        pipemode(
            "predict",
            pair.folder,
            data / "mixed.manifest",
            "--out",
            tmp_path / "rows.jsonl",
            *there,
        )
    assert_same_rows(rows_of(tmp_path / "rows.jsonl"), list(pipeline.rows(data / "mixed.manifest")))
