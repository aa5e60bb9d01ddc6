"""Real drives become manifests by the commands that docs/guides/manifests.md gives."""

import json
import tarfile
from itertools import groupby

from tests.support.data import report, rows_of, succeeds
from tests.support.needs import outside_data


def recorded(folder):
    """The drive's sequences, read straight from its catalogs."""
    lines = [line for file in folder.glob("*.catalog") for line in file.read_text().splitlines()]
    sequences, before = [], 0
    for record in sorted(map(json.loads, lines), key=lambda record: record["_index"]):
        if record["_timestamp_ms"] - before > 200:
            sequences.append([])
        before = record["_timestamp_ms"]
        image = f"{folder.name}/images/{record['cam/image_array']}"
        sequences[-1].append((image, record["user/angle"], record["user/throttle"]))
    return sequences


def listed(manifest):
    return [
        [(row["image-ref"], row["steering"], row["throttle"]) for row in rows]
        for _, rows in groupby(rows_of(manifest), key=lambda row: row["clip"])
    ]


def test_two_drives_become_training_validation_and_test_manifests(tmp_path, monkeypatch):
    drives = outside_data("drives")
    monkeypatch.chdir(tmp_path)
    for drive, out in (("first", "first.manifest"), ("second", "test.manifest")):
        with tarfile.open(drives / f"{drive}.tar.gz") as archive:
            archive.extractall(filter="data")
        succeeds(
            *("manifest", "build", f"{drive}/images", "--out", out),
            *("--labels", *sorted((tmp_path / drive).glob("*.catalog"))),
            *("--label", "steering=user/angle", "--label", "throttle=user/throttle"),
            *("--time", "_timestamp_ms", "--max-gap", 200),
        )
    parts = "--train", "train.manifest", "--validation", "validation.manifest"
    succeeds("manifest", "split", "first.manifest", "--by", "piece", *parts)

    first, second = recorded(tmp_path / "first"), recorded(tmp_path / "second")
    train, validation = listed("train.manifest"), listed("validation.manifest")
    assert sorted(train + validation) == sorted(first)
    assert 0.15 < sum(map(len, validation)) / sum(map(len, first)) < 0.25
    assert listed("test.manifest") == second
    options = "--window", 16, "--allow", "short-sequence", "--skip-objects"
    summary, _ = report("manifest", "check", "test.manifest", *options)
    assert summary["windows"] == sum(max(0, len(sequence) - 15) for sequence in second)
