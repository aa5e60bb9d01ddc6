"""Eight clients send the server 1,000 requests on loopback, a tenth of them bad.

    python -m benchmarks.serving MANIFEST [MODEL]

The arguments are those of `benchmarks.predict`. Each good request is a different stretch of the
drive, mostly of a few frames and sometimes a whole window, and its answer must be the one that a
`Predictor` gives in this process.
"""

import base64
import http.client
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

import pipemode as pm
from benchmarks.compare import Report
from benchmarks.predict import first_frames, trained

CLIENTS, REQUESTS = 8, 1000
STRETCHES, LONGEST = 25, 16
JSON = {"Content-Type": "application/json"}
BAD = [
    (b"{", JSON, 400),
    (b'{"image-ref": ["/frames/1.jpg"]}', JSON, 400),
    (b'{"image-ref": ["/9j/4AAQSkZJRgAB"]}', JSON, 400),
    (bytes(100_000), {"Content-Type": "video/mp4"}, 400),
    (b"a,b", {"Content-Type": "text/csv"}, 415),
    (b"x", JSON | {"Content-Length": str(10**10)}, 413),
]


def stretches(model, manifest):
    """Each one's frames in base64, and their steering."""
    files = [Path(json.loads(line)["image-ref"]) for line in manifest.read_text().splitlines()]
    predictor = pm.Predictor(model)
    for start in range(0, len(files), LONGEST):
        frames, live = [file.read_bytes() for file in files[start:][:LONGEST]], predictor.live()
        steering = [live.step({"image-ref": frame})["steering"] for frame in frames]
        yield [base64.b64encode(frame).decode() for frame in frames], steering


def is_right(port, number, known):
    frames, steering = known[number % len(known)]
    count = LONGEST if number % 21 == 0 else 1 + number % 4
    body, headers, status = json.dumps({"image-ref": frames[:count]}), JSON, 200
    if number % 10 == 9:
        body, headers, status = BAD[number // 10 % len(BAD)]
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as link:
        link.request("POST", "/invocations", body, headers)
        response = link.getresponse()
        answer = json.loads(response.read())
    if response.status != 200 or status != 200:
        return response.status == status
    given = [row["steering"] for row in answer["predictions"]]
    return len(given) == count and np.allclose(given, steering[:count], atol=1e-4)


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1e3


def load(report, model, known):
    command = [Path(sys.executable).with_name("pipemode"), "deploy", model, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            port = int(server.stdout.readline().split(b":")[-1].split(b"/")[0])
            right, started = 0, time.perf_counter()
            with ThreadPoolExecutor(CLIENTS) as clients:
                outcomes = clients.map(lambda n: is_right(port, n, known), range(REQUESTS))
                for done, outcome in enumerate(outcomes, 1):
                    right += outcome
                    if done % 200 == 0:
                        report.figure(f"memory after {done}", resident_mb(server.pid), "MB")
            report.figure("requests", REQUESTS / (time.perf_counter() - started), "a second")
            report.figure("wrong answers", REQUESTS - right, f"of {REQUESTS}")
        finally:
            server.terminate()


def main(manifest, model=None):
    with Report("serving") as report, tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        model = model or trained(Path(manifest), scratch)
        drive = first_frames(Path(manifest), STRETCHES * LONGEST, scratch / "drive.manifest")
        load(report, model, list(stretches(model, drive)))


if __name__ == "__main__":
    main(*sys.argv[1:])
