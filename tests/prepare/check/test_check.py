"""`check`, `manifest check`, and the checks that `run` makes."""

import tracemalloc

import numpy as np
import PIL.Image
import pytest
from ruamel.yaml import YAML

from pipemode.errors import ConfigError
from pipemode.job.file.load import load_job
from pipemode.listings.text import TextFile
from pipemode.prepare.check import check_manifest, check_settings, quick_check
from pipemode.storage.locations import locate
from tests.support.data import (
    FIELDS,
    clips,
    elements,
    encoded,
    fails,
    frame,
    job,
    jsonl,
    put,
    report,
    succeeds,
)
from tests.support.pipes import examples

ATTRIBUTES = "--attributes", "image-ref,label,clip"


@pytest.fixture
def faulty(tmp_path):
    rows = clips(tmp_path, {"a": 14, "b": 6, "c": 2})
    rows[1]["lable"] = rows[1].pop("label")
    del rows[2]["label"]
    rows[3]["label"] = None
    rows[4]["label"] = [1, 2]
    (tmp_path / rows[5]["image-ref"]).unlink()
    put(tmp_path / rows[6]["image-ref"], b"")
    put(tmp_path / rows[7]["image-ref"], frame()[:-20])
    put(tmp_path / rows[8]["image-ref"], frame(shape=(8, 9)))
    put(tmp_path / rows[9]["image-ref"], frame(dtype="uint16"))
    rows[10]["image-ref"] = 5
    lines = jsonl([*rows, rows[0]]).splitlines(keepends=True)
    lines[11] = '{"image-ref": oops}\n'
    put(tmp_path / "train.manifest", "".join(lines))
    return job(tmp_path)


COMMON = {
    "missing-attribute": [2],
    "unlabelled": [3, 4],
    "missing-object": [6],
    "empty-object": [7],
    "reference": [11],
    "syntax": [12],
    "short-sequence": [21],
    "interleaved": [23],
}


def test_a_job_check_reports_every_problem_with_its_line(faulty):
    _, problems = report("check", faulty)
    lines = {kind: list(found) for kind, found in problems.items()}
    assert lines == COMMON | {"bad-value": [5], "bad-object": [8, 9, 10]}
    assert "the nearest is 'lable'" in problems["missing-attribute"][2]
    assert 'dtype="uint16"' in problems["bad-object"][10]
    text = fails("check", faulty)
    assert "error: unlabelled, 'label' (2)\n    line 3: " in text
    assert text.endswith("not fit to submit: 12 errors and 1 warning\n")


@pytest.mark.parametrize("attributes", [ATTRIBUTES, ()])
def test_without_a_job_values_are_compared_with_each_other(faulty, attributes):
    manifest = faulty.with_name("train.manifest")
    _, problems = report("manifest", "check", manifest, "--window", 4, *attributes)
    lines = {kind: list(found) for kind, found in problems.items()}
    assert lines == COMMON | {"mixed-labels": [5], "bad-object": [8], "mixed-images": [9, 10]}


def test_the_odd_one_out_is_blamed_even_on_the_first_line(tmp_path):
    rows = clips(tmp_path, {"a": 4})
    put(tmp_path / rows[0]["image-ref"], frame(shape=(9, 9)))
    rows[0]["label"], rows[1]["label"] = 1, "[0, 2, 1]"
    manifest = put(tmp_path / "m", jsonl(rows))
    _, problems = report("manifest", "check", manifest)
    assert [list(found) for found in problems.values()] == [[1], [1]]
    allow = "--allow", "mixed-images", "--allow", "mixed-labels"
    assert "fit to submit, with 2 warnings" in succeeds("manifest", "check", manifest, *allow)


def test_skip_objects_reads_none(faulty):
    _, problems = report("check", faulty, "--skip-objects")
    assert not any(kind.endswith("-object") for kind in problems)


@pytest.mark.parametrize("window", [{"length": 4}, {"length": 3, "shift": 2, "stride": 3}])
def test_the_summary_counts_what_training_gets(tmp_path, window):
    rows = clips(tmp_path, {"a": 20, "b": 9})
    for number, row in enumerate(rows):
        row["label"] = "[0, 0, 1]" if number < 3 else [0, 0, int(number < 9)]
    file = job(tmp_path, rows, window=window | {"sequence": "clip"})
    file.write_text(file.read_text() + "train: {batch_size: 4, shuffle: 2, run_length: 1}\n")
    summary, problems = report("check", file)
    windows = len(elements(file))
    assert problems == {}
    assert (summary["samples"], summary["sequences"], summary["windows"]) == (29, 2, windows)
    assert summary["steps_per_epoch"] == -(-windows // 4)
    assert summary["label_balance"] == {"label": {"[0, 0, 0]": 20, "[0, 0, 1]": 9}}
    assert summary["buffer_bytes"] == 2 * window["length"] * (8 * 8 + 3 * 8)


def test_many_problems_are_counted_and_all_can_be_listed(tmp_path):
    manifest = put(tmp_path / "m", jsonl([{"image-ref": "s3://b/k", "Label": 1}] * 3000))
    command = "manifest", "check", manifest, "--attributes", "image-ref,label", "--skip-objects"
    text = fails(*command)
    assert "(3,000)" in text
    assert len(text) < 3000
    assert "line 3000: there is no 'label'; the nearest is 'Label'" in fails(*command, "--all")
    assert list(report(*command)[1]["missing-attribute"]) == list(range(1, 3001))


def test_memory_does_not_grow_with_the_lines(tmp_path):
    def peak(count):
        rows = (
            {"a-ref": f"s3://b/{n:060}", "label": [n, 1][: 1 + bool(n % 4)]} for n in range(count)
        )
        manifest = put(tmp_path / "m", jsonl(rows))
        tracemalloc.start()
        check_manifest(TextFile(locate(manifest)), objects="none")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(40_000) < 1.3 * peak(10_000)


def test_data_cannot_steer_the_terminal(tmp_path):
    manifest = put(tmp_path / "m", jsonl([{"a-ref": "\x1b[2J.png", "label": "\x1b[31m[red]"}]))
    text = fails("manifest", "check", manifest)
    assert "\x1b" not in text
    assert "\\x1b[31m[red]" in text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no samples"),
        ('[{"prefix": "s3://b/"}, "a.png"]', "expected a JSON object"),
        ('{"image": "s3://b/a.png"}\n', "ends in -ref"),
        (frame(), "a PNG image, not text"),
    ],
    ids=["empty", "ManifestFile", "no -ref", "binary"],
)
def test_what_is_no_augmented_manifest_is_named(tmp_path, text, cause):
    assert cause in fails("manifest", "check", put(tmp_path / "m", text))


def test_a_manifest_in_s3_cannot_name_a_local_file(tmp_path, s3, bucket):
    secret = put(tmp_path / "local.png", frame())
    refs = [str(secret), f"file://{secret}", f"FILE://{secret}", "local.png", f"/{secret}"]
    rows = [{"image-ref": ref, "label": [0, 0, 0], "clip": "a"} for ref in refs]
    s3.put_object(Bucket=bucket, Key="m", Body=jsonl(rows))
    uri = f"s3://{bucket}/m"
    file = job(tmp_path, train={"manifest": uri})
    assert list(report("check", file)[1]["reference"]) == [1, 2, 3, 4, 5]
    out = tmp_path / "out"
    for command in (
        ("manifest", "check", uri, "--fix", out),
        ("manifest", "split", uri, "--by", "line", "--train", out, "--validation", f"{out}2"),
        ("pack", uri, "--out", out),
    ):
        assert "a manifest held in S3 may not name" in fails(*command)
    assert "may not name" in succeeds("inspect", uri)
    assert not out.exists()


@pytest.mark.parametrize(
    ("settings", "hosts"), [({"shuffle": True}, 1), ({"distribution": "sharded"}, 2)]
)
def test_settings_that_scatter_a_sequence_are_refused(tmp_path, settings, hosts):
    rows, train = clips(tmp_path, {"a": 5}), {"manifest": "train.manifest"} | settings
    for window in ({"length": 4, "sequence": "clip"}, {"length": 4}):
        file = job(tmp_path, rows, train, window=window)
        assert "pipemode pack" in fails("check", file, "--hosts", hosts)
        assert "would scatter" in fails("run", file, "--hosts", hosts, "--out", tmp_path / "out")
    check_settings(load_job(job(tmp_path, rows, train, window=None)), locate(tmp_path), hosts)


def records(clip, count=5, image=None):
    return examples([{"image-ref": image or frame(), "label": [0, 1, 2], "clip": clip}] * count)


def test_record_files_may_be_shuffled_only_if_they_hold_whole_sequences(tmp_path):
    put(tmp_path / "r/0.tfrecord", records("a"))
    put(tmp_path / "r/1.tfrecord", records("b"))
    file = job(tmp_path, train={"tfrecords": "r", "shuffle": True, "distribution": "sharded"})
    summary, problems = report("check", file, "--hosts", 2)
    assert (summary["windows"], summary["label_balance"]["label"]) == (4, {"[0, 1, 2]": 10})
    assert problems == {}
    assert "3 hosts have only 2" in succeeds("check", file, "--hosts", 3)
    put(tmp_path / "r/2.tfrecord", records("b"))
    with pytest.raises(ConfigError, match="sequence 'b', which spans several files"):
        check_settings(load_job(file), locate(tmp_path), 1)


def test_problems_in_record_files_are_placed_by_file_and_record(tmp_path):
    put(tmp_path / "r/cut", records("a")[:-3])
    put(tmp_path / "r/large", records("b", 4) + records("b", 1, frame(shape=(9, 9))))
    put(tmp_path / "r/unlabelled", examples([{"image-ref": frame(), "clip": "b"}]))
    file = job(tmp_path, train={"tfrecords": "r"})
    places = {kind: list(found) for kind, found in report("check", file)[1].items()}
    assert places == {"unreadable": ["cut"], "bad-object": ["large"], "bad-record": ["unlabelled"]}
    assert "file 'large', record 4: expected shape" in fails("check", file)


def test_a_folder_of_files_is_checked(tmp_path):
    put(tmp_path / "f/good.png", frame())
    put(tmp_path / "f/notes.txt", "hello")
    keys = {"fields": {"image-ref": FIELDS["image-ref"]}, "target": "image-ref", "window": None}
    summary, problems = report("check", job(tmp_path, train={"files": "f"}, **keys))
    assert (summary["samples"], list(problems["bad-object"])) == (2, ["notes.txt"])


def test_the_quick_check_stops_what_would_fail_and_nothing_else(tmp_path):
    rows = clips(tmp_path, {"a": 300, "short": 2})
    quick_check(load_job(job(tmp_path, rows)), locate(tmp_path))
    put(tmp_path / rows[3]["image-ref"], b"junk")
    with pytest.raises(ConfigError, match=r"channel 'train', .*, line 4: .*found the text 'junk'"):
        quick_check(load_job(job(tmp_path)), locate(tmp_path))
    tolerant = job(tmp_path, train={"manifest": "train.manifest", "max_bad": 1})
    quick_check(load_job(tolerant), locate(tmp_path))
    (tmp_path / rows[280]["image-ref"]).unlink()
    with pytest.raises(ConfigError, match="line 281: missing object"):
        quick_check(load_job(tolerant), locate(tmp_path))


def ground_truth(folder):
    mask = PIL.Image.fromarray(np.eye(8, dtype="uint8") * 2)
    mask.putpalette([255, 255, 255, 44, 160, 44, 31, 119, 180])
    put(folder / "a.png", frame())
    put(folder / "mask.png", encoded(mask))
    return [
        {
            "source-ref": "a.png",
            "species": ["1", 0][number],
            "species-metadata": {"class-name": "cat", "type": "groundtruth/image-classification"},
            "tags": [[0, 2], [1]][number],
            "tags-metadata": {"type": "groundtruth/image-classification-multilabel"},
            "mask-ref": "mask.png",
            "mask-ref-metadata": {"type": "groundtruth/semantic-segmentation"},
            "boxes": {"annotations": [{"class_id": 0, "left": 1}] * number},
            "boxes-metadata": {"type": "groundtruth/object-detection"},
        }
        for number in range(2)
    ]


def test_a_ground_truth_manifest_works_as_it_is(tmp_path):
    rows = ground_truth(tmp_path)
    manifest = put(tmp_path / "train.manifest", jsonl(rows))
    summary, problems = report("manifest", "check", manifest)
    assert (problems, summary["label_balance"]["tags"]) == ({}, {"0": 1, "1": 1, "2": 1})
    block = succeeds("inspect", manifest).partition("\n\n")[2]
    fields = YAML(typ="safe", pure=True).load(block)["fields"]
    file = job(tmp_path, fields=fields, inputs="source-ref", target="mask-ref", window=None)
    succeeds("check", file)
    first, second = elements(file)
    assert (first["species"], first["tags"].tolist()) == (1, [1, 0, 1])
    np.testing.assert_array_equal(first["mask-ref"][..., 0], np.eye(8) * 2)
    assert second["boxes"] == rows[1]["boxes"]


def test_lines_that_labelling_failed_on_are_dropped_only_when_asked(tmp_path):
    rows = ground_truth(tmp_path)
    failed = {"source-ref": "a.png", "species-metadata": {"failure-reason": "ClientError"}}
    manifest = put(tmp_path / "m", jsonl([rows[0], failed, {"source-ref": "a.png"}]))
    command = "manifest", "check", manifest, "--attributes", "source-ref,species"
    unlabelled = report(*command, "--fix", tmp_path / "out")[1]["unlabelled"]
    assert (list(unlabelled), unlabelled[2]) == ([2, 3], "labelling failed: 'ClientError'")
    assert "left out 2" in succeeds(*command, "--fix", tmp_path / "out", "--drop-unlabelled")
    assert (tmp_path / "out").read_text() == jsonl(rows[:1])


@pytest.mark.parametrize("train", [{"manifest": "train.manifest"}, {"tfrecords": "r"}])
def test_no_window_is_counted_across_a_sample_that_training_skips(tmp_path, train):
    rows = clips(tmp_path, {"a": 10, "b": 4})
    for bad in (rows[4], rows[10]):
        put(tmp_path / bad["image-ref"], b"junk")
    stored = [row | {"image-ref": (tmp_path / row["image-ref"]).read_bytes()} for row in rows]
    put(tmp_path / "r/0", examples(stored))
    file = job(tmp_path, rows, train | {"max_bad": 2})
    summary, problems = report("check", file)
    assert (summary["samples"], summary["sequences"], list(problems)) == (14, 2, ["bad-object"])
    assert summary["windows"] == len(elements(file)) == 3


def test_a_file_is_read_in_the_format_of_the_first_as_training_reads_it(tmp_path):
    put(tmp_path / "r/0", records("a"))
    put(tmp_path / "r/1", jsonl([{"image-ref": "a.png", "label": [0, 1, 2], "clip": "b"}]))
    put(tmp_path / "r/2", records("c"))
    summary, problems = report("check", job(tmp_path, train={"tfrecords": "r"}))
    assert "expected TFRecord" in problems["unreadable"]["1"]
    assert (summary["samples"], list(problems)) == (10, ["unreadable"])


def test_an_object_over_the_channels_limit_is_found(tmp_path):
    rows = clips(tmp_path, {"a": 6})
    put(tmp_path / rows[1]["image-ref"], frame() + bytes(1000))
    file = job(tmp_path, rows, {"manifest": "train.manifest", "max_record_bytes": 1000})
    assert "raise max_record_bytes" in report("check", file)[1]["unreadable"][2]


def test_a_job_is_only_warned_of_what_run_mends(tmp_path):
    manifest = put(tmp_path / "train.manifest", jsonl(clips(tmp_path, {"a": 4})).encode("utf-16"))
    assert "warning: not plain UTF-8" in succeeds("check", job(tmp_path))
    quick_check(load_job(job(tmp_path)), locate(tmp_path))
    assert "error: not plain UTF-8" in fails("manifest", "check", manifest)
