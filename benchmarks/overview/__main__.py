"""Each feature through each way of calling it, on a small and a large input, beside its limit.

The table, out/bench/overview.md, ends with the ratios that the other benchmarks have saved. Each
way has a process of its own. A command's time includes its start, but for `bench` and the server.
"""

import argparse
import http.client
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

from benchmarks.clips import COMMAND, LARGE, PICTURE, SMALL, pipemode
from benchmarks.compare import RESULTS, Ratio, Report, rate, seconds
from benchmarks.fifos import ENVS, Reader
from benchmarks.overview.table import table

SIZES = {"small": SMALL, "large": LARGE}
KINDS = {"mp4": "H.264 with tracks", "jpg": "JPEG frames", "png": "PNG frames"}
CLIENTS = 2


def process(module, python=sys.executable):
    return Reader(command=[python, "-m", f"benchmarks.overview.{module}"])


def limit(function, **arguments):
    """The seconds of its work."""
    with process("limits") as bare:
        return bare.call(function, **arguments)


def compare(report, title, sides, unit, rounds):
    """The last side is the limit."""
    *ways, rival = sides
    report.compare(title, sides, unit=unit, ratios=[Ratio(w, rival) for w in ways], rounds=rounds)


def reading(report, scratch, rounds):
    def bench(clips, kind):
        said = pipemode("bench", clips.job(kind, scratch / "job.yaml"), "--seconds", 3)
        return float(re.search(r"([\d,]+) samples/s", said)[1].replace(",", ""))

    def decoder(clips, kind):
        return clips.frames / limit("decode", files=clips.files(kind))

    with ExitStack() as stack:
        pythons = dict.fromkeys(["Stream", "to_tf"], sys.executable)
        pythons |= dict.fromkeys(["to_torch", "to_torch, 2 workers"], ENVS / "torch/bin/python")
        ways = {way: stack.enter_context(process("calls", its)) for way, its in pythons.items()}
        for kind, feature in KINDS.items():
            for size, clips in SIZES.items():
                sides = {"bench, through a pipe": partial(bench, clips, kind)}
                for way, reader in ways.items():
                    sides[way] = partial(
                        reader.call, "read", way=way, clips=asdict(clips), kind=kind
                    )
                sides["the decoder"] = partial(decoder, clips, kind)
                compare(report, f"Windows of {feature}, {size}", sides, "frames/s", rounds)


def preparing(report, scratch, rounds):
    def command(*words, out):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        return seconds(partial(pipemode, *words, *(["--out", folder / out] if out else [])))

    for size, clips in SIZES.items():
        job, files = clips.job("mp4", scratch / "job.yaml"), clips.files("mp4")
        labelled = clips.folder / "videos", "--labels", clips.folder / "labels.csv", "--unit", "s"
        features = {
            "Listing videos": {
                "manifest build": partial(command, "manifest", "build", *labelled, out="manifest"),
                "init": partial(command, "init", *labelled, out="job"),
                "listing packets": partial(seconds, partial(limit, "list_packets", files=files)),
            },
            "Looking at videos": {
                "check --skip-model": partial(command, "check", job, "--skip-model", out=None),
                "preview --random": partial(command, "preview", job, "--random", out="sheet.png"),
                "the decoder": partial(seconds, partial(limit, "decode", files=files)),
            },
            "Packing videos": {
                "pack": partial(command, "pack", job, out="pack"),
                "copying": partial(seconds, partial(limit, "copy", files=files, out=scratch)),
            },
        }
        for feature, sides in features.items():
            compare(report, f"{feature}, {size}", sides, "s", rounds)


@contextmanager
def server(model):
    """Gives a function that posts videos, and returns how many rows came back."""

    def post(file):
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as link:
            link.request("POST", "/invocations", file.read_bytes(), {"Content-Type": "video/mp4"})
            return len(json.loads(link.getresponse().read())["predictions"])

    command = [COMMAND, "deploy", model, "--port", "0"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as served,
        ThreadPoolExecutor(CLIENTS) as clients,
    ):
        try:
            port = int(served.stdout.readline().split(b":")[-1].split(b"/")[0])
            yield lambda files: sum(clients.map(post, files))
        finally:
            served.terminate()


def trained(report, folder):
    """The model of the last size. Training is slow enough to be timed once."""
    for size, clips in SIZES.items():
        epochs = []
        whole = seconds(lambda: epochs.append(clips.train(folder / size)[0]))  # noqa: B023
        runs = {"run": [whole], "its one epoch": epochs}
        report.record(f"Training sliding, {size}", runs, unit="s", ratios=[Ratio(*runs)])
    return folder / size


def predicting(report, scratch, rounds):
    def command(name, model, clips):
        data = clips.manifest("mp4") if name == "evaluate" else clips.folder / "videos"
        out = scratch / ("scores" if name == "evaluate" else "rows.csv")
        return clips.frames / seconds(partial(pipemode, name, model, data, "--out", out))

    def runtime(clips):
        return clips.frames / limit("predict", files=clips.files("mp4"), model=file, size=PICTURE)

    folder, file = trained(report, scratch), scratch / "model.onnx"
    report.figure("export", seconds(partial(pipemode, "export", folder, "--out", file)), "s")
    for feature, model in {"an ONNX file": file, "TensorFlow": folder}.items():
        with process("calls") as python, server(model) as post:
            for size, clips in SIZES.items():
                videos, files = clips.folder / "videos", clips.files("mp4")
                sides = {
                    "predict": partial(command, "predict", model, clips),
                    "evaluate": partial(command, "evaluate", model, clips),
                    "Predictor": partial(python.call, "predict", model=model, videos=videos),
                    "live": partial(python.call, "live", model=model, video=files[0]),
                    "server": partial(rate, partial(post, files)),
                    "the decoder and ONNX Runtime": partial(runtime, clips),
                }
                compare(report, f"Predicting with {feature}, {size}", sides, "frames/s", rounds)


def main():
    parts = {part.__name__: part for part in (reading, preparing, predicting)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts, help="to measure anew")
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    for size, clips in SIZES.items():
        print(f"{size}: {clips}, in {clips.folder}")
    for name in arguments.parts:
        with tempfile.TemporaryDirectory() as scratch, Report(f"overview-{name}") as report:
            parts[name](report, Path(scratch), arguments.rounds)
    (RESULTS / "overview.md").write_text(text := table(SIZES))
    print(f"\n{text}")


if __name__ == "__main__":
    main()
