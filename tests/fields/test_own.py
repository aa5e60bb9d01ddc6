"""A format that a user adds: Middlebury's .flo files of optical flow."""

import json
import re
import struct
from pathlib import Path

import numpy as np
import pytest

import pipemode as pm
from pipemode.job.file.load import load_job
from pipemode.job.saved import bundle
from tests.support.data import elements, fails, job, jsonl, put, report, succeeds

PAGE = Path(__file__).parents[2] / "docs/reference/fields.md"
SOURCE = re.findall("```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[0]
FLOWS = np.random.default_rng(0).normal(size=(6, 10, 12, 2)).astype("<f4")
FLOW = {"type": "formats.py:Flow", "height": 10, "width": 12}


@pytest.fixture
def rows(tmp_path):
    put(tmp_path / "formats.py", SOURCE)
    for number, flow in enumerate(FLOWS):
        put(tmp_path / f"{number}.flo", b"PIEH" + struct.pack("<ii", 12, 10) + flow.tobytes())
    return [{"flow-ref": f"{number}.flo", "speed": number} for number in range(len(FLOWS))]


def flow_job(folder, rows=None, flow=FLOW, **keys):
    fields = {"flow-ref": flow, "speed": {"type": "array", "shape": [], "dtype": "float32"}}
    keys |= {"fields": fields, "inputs": "flow-ref", "target": "speed", "window": {"length": 2}}
    return job(folder, rows, **keys)


def test_a_stream_reads_it_and_skips_what_it_refuses(tmp_path, rows):
    exec(SOURCE, names := {})
    put(tmp_path / "2.flo", (tmp_path / "2.flo").read_bytes()[:-4])
    manifest, fields = put(tmp_path / "m", jsonl(rows)), {"flow-ref": names["Flow"](10, 12)}
    (batch,) = pm.Manifest(manifest, fields, max_bad=1).batch(8)
    assert np.array_equal(batch["flow-ref"], FLOWS[[0, 1, 3, 4, 5]])
    with pytest.raises(pm.SampleError, match=r"flow-ref.*Flow.parse raised ValueError"):
        list(pm.Manifest(manifest, fields))


def test_a_job_checks_packs_previews_and_carries_it(tmp_path, rows):
    file = flow_job(tmp_path, rows)
    assert report("check", file)[0]["windows"] == 5
    assert "drew 5 windows" in succeeds("preview", file, "--out", tmp_path / "sheet.png")
    succeeds("pack", file, "--out", tmp_path / "pack")
    packed = flow_job(tmp_path, train={"packed": "pack"}, name="packed.yaml")
    assert np.array_equal([window["flow-ref"][1] for window in elements(packed)], FLOWS[1:])
    keys, files = bundle.unpack(bundle.pack(load_job(file), tmp_path))
    assert (keys["fields"]["flow-ref"], files) == (FLOW, {"formats.py": SOURCE.encode()})
    put(tmp_path / "3.flo", b"not flow at all")
    assert "this is not a .flo file" in fails("check", file)


@pytest.mark.parametrize(
    ("flow", "message"),
    [
        (FLOW | {"depth": 3}, "unexpected keyword argument 'depth'"),
        (FLOW | {"type": "formats.py:Flo"}, "did you mean 'Flow'"),
        (FLOW | {"type": "formats.py"}, "file.py:name"),
        (FLOW | {"type": "../formats.py:Flow"}, "inside the job file's folder"),
    ],
)
def test_a_wrong_declaration_names_its_key(tmp_path, rows, flow, message):
    with pytest.raises(pm.ConfigError, match=f"fields.flow-ref.*{message}"):
        load_job(flow_job(tmp_path, rows, flow))


class Numbers(pm.Field):
    spec = pm.Spec((None,), np.uint8)

    def parse(self, data):
        return json.loads(data)


def read(folder, value, field):
    return [s["x"] for s in pm.Manifest(put(folder / "m", jsonl([{"x": value}])), {"x": field})]


def test_a_result_takes_the_declared_dtype_only_if_it_fits(tmp_path):
    (value,) = read(tmp_path, [1, 255], Numbers())
    assert (value.tolist(), value.dtype) == ([1, 255], "uint8")
    for wrong in ([256], [0.5], [[1]], ["a"]):
        with pytest.raises(pm.SampleError, match="does not fit uint8"):
            read(tmp_path, wrong, Numbers())


def test_a_field_that_lacks_a_part_is_told_which(tmp_path):
    for parts, advice in [({"spec": Numbers.spec}, "parse"), ({"parse": Numbers.parse}, "spec")]:
        with pytest.raises(pm.ConfigError, match=f"(give it|set its) {advice}"):
            read(tmp_path, 1, type("Half", (pm.Field,), parts)())
