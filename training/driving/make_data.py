"""List Donkey Car recordings in manifests. The last by name is kept apart as the test set."""

import argparse
import json
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

DATA = Path(__file__).parent / "data"
COMMAND = Path(sysconfig.get_path("scripts"), "pipemode")


def pipemode(*arguments):
    if status := subprocess.call([COMMAND, *map(str, arguments)]):
        sys.exit(status)


def find_recordings(folder):
    """The folders that hold catalogs, with those that come as archives unpacked."""
    places = [folder]
    for archive in folder.glob("*.tar.gz"):
        places.append(DATA / "unpacked" / archive.name.removesuffix(".tar.gz"))
        with tarfile.open(archive) as file:
            file.extractall(places[-1], filter="data")
    # By name, so that an archive and its unpacked copy do not count twice.
    found = {file.parent.name: file.parent for p in places for file in p.glob("*/*.catalog")}
    return [found[name] for name in sorted(found)]


def lines_of(recording):
    """Its manifest's lines. Every recording calls its frames' folder `images`, so rename clips."""
    manifest = DATA / "recording.manifest"
    pipemode(
        *("manifest", "build", recording / "images", "--out", manifest),
        *("--labels", *sorted(recording.glob("*.catalog"))),
        *("--label", "steering=user/angle", "--label", "throttle=user/throttle"),
        *("--time", "_timestamp_ms", "--max-gap", 200),
    )
    rows = [json.loads(line) for line in manifest.read_text().splitlines()]
    manifest.unlink()
    return [json.dumps(row | {"clip": f"{recording.name}/{row['clip']}"}) + "\n" for row in rows]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a folder or a .tar.gz for each recording")
    folder = parser.parse_args().folder
    DATA.mkdir(exist_ok=True)
    recordings = find_recordings(folder)
    if len(recordings) < 2:
        parser.error(
            f"{folder} holds {len(recordings)} recordings, and training and testing need one each; "
            "a recording is a folder with images/ and *.catalog"
        )
    *earlier, last = recordings
    (DATA / "all.manifest").write_text("".join(line for r in earlier for line in lines_of(r)))
    (DATA / "test.manifest").write_text("".join(lines_of(last)))
    pipemode(
        *("manifest", "split", DATA / "all.manifest", "--by", "piece"),
        *("--train", DATA / "train.manifest", "--validation", DATA / "validation.manifest"),
    )
    print(f"{last.name} is the test set, in {DATA / 'test.manifest'}")


if __name__ == "__main__":
    main()
