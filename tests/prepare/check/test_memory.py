import re

import pytest

from pipemode import ConfigError
from pipemode.job.file.load import load_job
from pipemode.prepare.check import check_memory
from pipemode.prepare.check.memory import Machine, this_machine
from pipemode.storage.locations import locate
from tests.support.data import FIELDS, clips, fails, job

LARGE = FIELDS | {"image-ref": {"type": "image", "shape": [1080, 1920, 3], "resize": True}}


def test_a_buffer_that_cannot_fit_is_refused_and_the_remedy_fits(tmp_path, caplog):
    rows = clips(tmp_path, {"a": 1}) * 40
    file = job(tmp_path, rows, fields=LARGE, window={"length": 2})
    here, small = locate(tmp_path), Machine("the box", 200 << 20)
    check_memory(load_job(file), here, Machine("the box", 1 << 30))  # Forty frames are all.
    with pytest.raises(ConfigError, match=r"need up to 4\d\d MiB, and the box has 200 MiB") as low:
        check_memory(load_job(file), here, small)
    check_memory(load_job(file, re.findall(r"--set (\S+=\d+)", low.value.remedy)), here, small)
    assert not caplog.text


def test_check_compares_with_the_instance(tmp_path):
    file = job(tmp_path, clips(tmp_path, {"a": 1}) * 3000, fields=LARGE, window={"length": 16})
    text = fails("check", file, "--skip-objects", "--set", "sagemaker.instance_type=ml.m5.large")
    assert "at most 11.5 GiB for shuffling" in text
    assert "ml.m5.large has 8.0 GiB; add --set train.shuffle=128" in text


def test_a_limit_on_a_cgroup_above_ours_counts(tmp_path):
    files = {
        "proc/self/cgroup": "0::/a/b\n",
        "sys/fs/cgroup/a/memory.max": "1000\n",
        "sys/fs/cgroup/a/b/memory.max": "max\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert this_machine(2, tmp_path).memory == 500
