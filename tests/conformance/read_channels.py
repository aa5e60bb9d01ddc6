"""An old script that reads the channels of an /opt/ml. It runs beside either reader."""

import json


def read(PipeModeDataset, root, channels):
    """Two epochs of each channel, which is given as the constructor's arguments."""
    found = {}
    for channel, arguments in channels.items():
        dataset = PipeModeDataset(
            channel,
            state_dir=f"{root}/pipe_state",
            pipe_dir=f"{root}/input/data",
            config_dir=f"{root}/input/config",
            **arguments,
        )
        found[channel] = [[record.numpy().hex() for record in dataset] for _ in range(2)]
    return found


if __name__ == "__main__":
    import sys
    from pathlib import Path

    from sagemaker_tensorflow import PipeModeDataset

    root, channels, out = sys.argv[1:]
    Path(out).write_text(json.dumps(read(PipeModeDataset, root, json.loads(channels))))
