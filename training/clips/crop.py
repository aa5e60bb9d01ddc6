"""Crop each frame of a clip around what an ONNX detector finds in it."""

from pathlib import Path

import numpy as np
import onnxruntime

SIDE = 32


def open_detector():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Each worker has its own session.
    return onnxruntime.InferenceSession(Path(__file__).with_name("detector.onnx"), options)


def crop(sample, detector):
    frames = sample["video-ref"]
    [centres] = detector.run(["centres"], {"frames": frames})
    corners = np.clip(centres.round() - SIDE // 2, 0, np.array(frames.shape[1:3]) - SIDE)
    crops = [
        frame[top : top + SIDE, left : left + SIDE]
        for frame, (top, left) in zip(frames, corners.astype(int), strict=True)
    ]
    return {"crops": np.stack(crops), "grows": sample["grows"]}
