"""Write this job's data: clips of real photographs under known camera motion.

With your own frames you need no such script: `pipemode manifest build` lists them.
"""

import argparse
import json
from pathlib import Path

from pipemode.demo.data import FRAMES, TRAIN_CLIPS, write_data

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--clips", type=int, default=TRAIN_CLIPS, help="for training")
parser.add_argument("--frames", type=int, default=FRAMES, help="in each clip")
arguments = parser.parse_args()

data = Path(__file__).parent / "data"
write_data(data, 512, arguments.clips, max(1, arguments.clips // 4), arguments.frames)

# For fit.py: one clip, so that its manifest needs nothing but the image and the label.
lines = map(json.loads, (data / "train.manifest").read_text().splitlines()[: arguments.frames])
with (data / "fit.manifest").open("w") as manifest:
    for line in lines:
        print(json.dumps({name: line[name] for name in ("image-ref", "label")}), file=manifest)
print(f"wrote {data}")
