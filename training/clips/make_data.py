"""Write H.264 videos of a red disc that wanders while it grows or shrinks, and their manifests."""

import argparse
import json
from pathlib import Path

import av
import numpy as np

HEIGHT, WIDTH = 96, 128


def frames(rng, grows):
    """Growing and shrinking discs have the same sizes, so only the order of frames tells."""
    count = rng.integers(40, 80)
    radii = np.linspace(rng.uniform(4, 7), rng.uniform(10, 14), count)[:: 1 if grows else -1]
    path = np.linspace(*rng.uniform(16, (HEIGHT - 16, WIDTH - 16), (2, 2)), count)
    ground = rng.integers(40, 110, (HEIGHT // 8, WIDTH // 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    ground[..., 0] //= 2
    rows, columns = np.ogrid[:HEIGHT, :WIDTH]
    for radius, (row, column) in zip(radii, path, strict=True):
        frame = ground.copy()
        frame[(rows - row) ** 2 + (columns - column) ** 2 < radius**2] = 240, 40, 30
        yield frame


def write(path, pictures):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"preset": "veryfast", "g": "25"})
        stream.codec_context.height, stream.codec_context.width = HEIGHT, WIDTH
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode(None))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=int, default=96, help="videos")
    parser.add_argument("--validation", type=int, default=24)
    data = Path(__file__).parent / "data"
    for seed, (channel, count) in enumerate(vars(parser.parse_args()).items()):
        (data / channel).mkdir(parents=True, exist_ok=True)
        with (data / f"{channel}.manifest").open("w") as manifest:
            for number in range(count):
                name, grows = f"{channel}/{number}.mp4", number % 2
                write(data / name, frames(np.random.default_rng([seed, number]), grows))
                print(json.dumps({"video-ref": name, "grows": grows}), file=manifest)
        print(f"wrote {count} videos to {data / channel}")


if __name__ == "__main__":
    main()
