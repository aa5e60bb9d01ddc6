"""Windows of 16 PNG frames into PyTorch: `to_torch` against `to_tf`, webdataset and SPDL.

Each side reads two epochs in a new process. By the second, all have started their workers and
touched their memory. The rivals do that before their first too, so only ours shows the cost.
"""

import io
import tarfile
import tempfile
from collections import defaultdict
from functools import partial
from itertools import pairwise
from pathlib import Path

from benchmarks.compare import Ratio, Report
from benchmarks.delivery import require_same
from benchmarks.fifos import ENVS, TUNED_MALLOC, Reader, served
from benchmarks.footage import BATCH, FOOTAGE, LENGTH

REPEAT, CHECKED_REPEAT = 36, 3
PHOTOGRAPHS = FOOTAGE["photographs"]
TORCH = [ENVS / "torch/bin/python", "-m", "benchmarks.pytorch_sides"]


def write_shards(folder, samples):
    """A tar file for each batch's new frames, so that workers taking them in turn keep order."""
    count = len(samples)
    cuts = [0, *range(BATCH + LENGTH - 1, count, BATCH), count]
    paths = []
    for start, end in pairwise(cuts):
        paths.append(Path(folder, f"{count}-{start}.tar"))
        with tarfile.open(paths[-1], "w") as shard:
            for number in range(start, end):
                for kind, data in zip(("image", "json"), samples[number], strict=False):
                    entry = tarfile.TarInfo(f"{number:06}.{kind}")
                    entry.size = len(data)
                    shard.addfile(entry, io.BytesIO(data))
    return paths


def to_tf(repeats, **arguments):
    with Reader() as reader:
        for repeat in repeats:
            with served(PHOTOGRAPHS.stream, repeat=repeat) as root:
                yield reader.call("our_windows", root=root, shared=True, **arguments)


def to_torch(repeats, **arguments):
    pipes = served(PHOTOGRAPHS.stream, repeat=repeats[0], epochs=len(repeats))
    with pipes as root, Reader(command=TORCH) as reader:
        for _ in repeats:
            yield reader.call("our_windows", root=root, **arguments)


def rival(function, shards, repeats, **arguments):
    with Reader(command=TORCH, env=TUNED_MALLOC) as reader:
        for repeat in repeats:
            yield reader.call(function, shards=shards[repeat], **arguments)


def main():
    with Report("pytorch") as report, tempfile.TemporaryDirectory() as folder:
        shards = {
            n: write_shards(folder, PHOTOGRAPHS.samples * n) for n in (REPEAT, CHECKED_REPEAT)
        }
        sides = {
            "to_tf, shared": to_tf,
            "to_torch, shared": partial(to_torch, shared=True),
            "to_torch, shared, 2 workers": partial(to_torch, shared=True, workers=2),
            "to_torch, dense": partial(to_torch, shared=False),
        }
        for kind, shared in (("dense", False), ("shared by hand", True)):
            for name in ("webdataset", "SPDL"):
                function = f"{name.lower()}_windows"
                sides[f"{name}, {kind}"] = partial(rival, function, shards, shared=shared)
        firsts = defaultdict(list)

        def checked(name, check):
            list(sides[name]([CHECKED_REPEAT], check=check))

        def second_epoch(name):
            first, second = sides[name]([REPEAT, REPEAT])
            firsts[name].append(first)
            return second

        require_same({name: partial(checked, name) for name in sides}, f"{folder}/windows.npz")
        report.compare(
            f"Windows of {LENGTH} into PyTorch, batches of {BATCH}",
            {name: partial(second_epoch, name) for name in sides},
            unit="windows/s",
            ratios=[
                Ratio("to_torch, shared", "to_tf, shared", at_least=0.95),
                Ratio("to_torch, shared, 2 workers", "to_torch, shared", at_least=1),
                Ratio("to_torch, shared", "webdataset, dense", at_least=3),
                Ratio("to_torch, shared", "SPDL, dense", at_least=3),
                Ratio("to_torch, shared", "webdataset, shared by hand"),
                Ratio("to_torch, shared", "SPDL, shared by hand"),
                Ratio("to_torch, dense", "SPDL, dense", at_least=1),
            ],
        )
        ours = {name: rates for name, rates in firsts.items() if name.startswith("to_")}
        report.record("Our first epoch", ours, unit="windows/s")


if __name__ == "__main__":
    main()
