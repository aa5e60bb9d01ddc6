"""Write made-up word vectors in GloVe's format, and manifests of products to be priced.

A price depends on the features and on the word's vector. No validation word occurs in training,
so only the pretrained vectors can tell what it is worth. A few words have no vector at all.
"""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np

WORDS, DIMENSIONS = 2000, 16
STEMS = ("tea", "crème brûlée", "oak\N{NO-BREAK SPACE}table", "寿司")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=int, default=4000, help="products")
    parser.add_argument("--validation", type=int, default=500)
    counts = vars(parser.parse_args())

    rng = np.random.default_rng(0)
    words = [f"{STEMS[number % len(STEMS)]}-{number}" for number in range(WORDS)]
    vectors = rng.normal(size=(WORDS, DIMENSIONS)).round(4)
    known = rng.random(WORDS) > 0.05
    worth = vectors @ rng.normal(size=DIMENSIONS) / DIMENSIONS**0.5 * known

    data = Path(__file__).parent / "data"
    data.mkdir(exist_ok=True)
    with gzip.open(data / "vectors.txt.gz", "wt", encoding="utf-8") as file:
        for number in np.flatnonzero(known):
            print(words[number], *vectors[number], file=file)
    for (channel, count), own in zip(counts.items(), np.split(np.arange(WORDS), 2), strict=True):
        with (data / f"{channel}.manifest").open("w") as manifest:
            for number in rng.choice(own, count):
                features = rng.normal(size=3).round(4)
                price = worth[number] + features @ (0.5, -0.3, 0.2)
                line = {"word": words[number], "features": list(features), "price": price}
                print(json.dumps(line), file=manifest)
        print(f"wrote {count} products to {data / f'{channel}.manifest'}")


if __name__ == "__main__":
    main()
