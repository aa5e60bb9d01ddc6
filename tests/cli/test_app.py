import re
import subprocess
import sys
from pathlib import Path

import pipemode as pm
from tests.support.jobs import windows_job

PIPEMODE = Path(sys.executable).with_name("pipemode")


def pipemode(*arguments):
    return subprocess.run([PIPEMODE, *arguments], capture_output=True, text=True)


def test_help_and_import_load_nothing_heavy():
    code = (
        "import sys, pipemode; from pipemode.cli.app import app\n"
        "app(['--help'], standalone_mode=False)\n"
        "print({'tensorflow', 'keras', 'numpy', 'boto3', 'pydantic'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert all(name in output for name in ("demo", "run", "serve", "check", "bench"))
    assert output.endswith("set()\n")


def test_every_public_name_loads():
    assert [getattr(pm, name).__name__ for name in pm.__all__] == pm.__all__


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['tensorflow'] = None; import pipemode; pipemode.PipeModeDataset"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "PipeModeDataset needs the 'cpu' extra" in done.stderr.splitlines()[-1]


def test_an_error_is_one_line_and_shows_a_path_as_it_is(tmp_path):
    done = pipemode("bench", tmp_path / "[bold]job.yaml")
    assert done.returncode == 1
    assert re.fullmatch(r"error: .*\[bold\]job\.yaml.*\n", done.stderr)


def test_bench_measures_each_channel(tmp_path):
    done = pipemode("bench", windows_job(tmp_path), "--seconds", "0.2")
    rates = r": [\d.]+ MB/s, [\d,]+ samples/s, [1-9][\d,]* windows/s with shared frames"
    assert re.findall(f"^(\\w+){rates}", done.stdout, re.MULTILINE) == ["train", "validation"]
