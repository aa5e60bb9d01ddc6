"""How a side is timed, and how sides are shown to deliver the same windows. It needs only NumPy."""

import time
import zlib

import numpy as np


def rate(batches, size):
    """Up to the last element: tf.data's autotuner can take seconds to stop, on either side."""
    start, count = time.perf_counter(), 0
    for batch in batches:
        count += size(batch)
        end = time.perf_counter()
    return count / (end - start)


def measure_windows(batches, check):
    """Windows a second. If `check` names a file, the windows are saved there for `require_same`."""
    if not check:
        return rate(batches, lambda batch: batch[1].shape[0])
    rows, frames, index, labels = {}, [], [], []
    for x, y in batches:
        if isinstance(x, dict):
            x = np.asarray(x["image-ref"])[np.asarray(x["window_index"])]
        for frame in (frame for window in np.asarray(x) for frame in window):
            if (digest := zlib.crc32(np.ascontiguousarray(frame))) not in rows:
                rows[digest] = len(frames)
                frames.append(frame.copy())
            index.append(rows[digest])
        labels += np.asarray(y).tolist()
    np.savez(check, frames=frames, index=index, labels=labels)
    return None


def require_same(sides, file, tolerance=0):
    """Each side is called with `check=file`. Returns its pixels' distance from the first side's.

    Labels and the windows' order must be equal. Decoders and filters may differ, so each frame may
    be up to `tolerance` levels of 255 from the first side's, on average.
    """
    distances, first = {}, None
    for name, side in sides.items():
        side(check=file)
        found = dict(np.load(file))
        first = first or found
        same = np.array_equal(found["labels"], first["labels"])
        if not same or len(found["index"]) != len(first["index"]):
            raise SystemExit(f"{name} delivers other windows or labels")
        distances[name] = max(
            np.abs(found["frames"][row].astype(np.int16) - first["frames"][first_row]).mean()
            for row, first_row in set(zip(found["index"], first["index"], strict=True))
        )
        if distances[name] > tolerance:
            raise SystemExit(f"a frame of {name} is {distances[name]:.2f} levels away on average")
    return distances
