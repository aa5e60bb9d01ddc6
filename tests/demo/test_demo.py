import json
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

from pipemode.demo import footage
from tests.support.needs import REPOSITORY


def test_the_photographs_are_small_and_credited():
    folder = REPOSITORY / "pipemode/demo/photos"
    photos = list(folder.glob("*.png"))
    assert 0 < sum(photo.stat().st_size for photo in photos) < 1_500_000
    assert all(photo.name in (folder / "CREDITS.md").read_text() for photo in photos)


def test_a_label_is_the_cameras_motion_since_the_frame_before():
    frames, labels = footage.clip(seed=2, frames=30)
    straight = [n for n in range(1, 30) if labels[n, 2] == 0 and labels[n, :2].any()]
    assert straight
    for n in straight:
        moved = np.roll(frames[n - 1], (-labels[n, 1], -labels[n, 0]), (0, 1))
        assert np.abs(moved.astype(int) - frames[n])[4:-4, 4:-4].max() <= 1


@pytest.mark.timeout(900)
def test_the_demo_clearly_beats_the_best_constant_answer(tmp_path):
    command = [Path(sys.executable).with_name("pipemode"), "demo", "--out", tmp_path / "out"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    scores = json.loads((tmp_path / "out/metrics.json").read_text())["targets"]["label"]
    model, constant = scores["model"], scores["baseline"]
    assert model["mse"] < constant["mse"] / 2
    assert model["accuracy"] > 2 * constant["accuracy"]
    epochs = re.findall(r"(?m)^epoch (\d+)/.*val_loss \S+ \(constant ([\d.]+)", output)
    assert len(epochs) == len(re.findall(r"(?m)^epoch \d+/\d+: (?!step)", output))
    assert float(epochs[-1][1]) == pytest.approx(constant["mse"], 1e-3)
    assert " val_loss=" in (tmp_path / "out/run.log").read_text()
    assert output.endswith(f"report: {tmp_path}/out/report.html\n")
    assert "the model is better than a constant" in (tmp_path / "out/report.html").read_text()
    with tarfile.open(tmp_path / "out/model.tar.gz") as archive:
        assert {"1/saved_model.pb", "model.keras"} <= set(archive.getnames())
