"""`pipemode demo`: the main job on built-in data, judged against a constant answer."""

from importlib.util import find_spec
from pathlib import Path

from local_pipe_emulator import JobResult
from pipemode.demo import data
from pipemode.errors import needs_extra
from pipemode.job.file.load import load_job
from pipemode.launch.local import LocalLaunch


def run_demo(out: Path) -> JobResult:
    if find_spec("tensorflow") is None:  # Said now, not after the frames have been written.
        with needs_extra("cpu", "the demo"):
            raise ModuleNotFoundError(name="tensorflow")
    path = out / "job" / "job.yaml"
    if not path.exists():
        clips = data.TRAIN_CLIPS + data.VALIDATION_CLIPS
        print(
            f"writing {clips} clips of {data.FRAMES} frames, 512x512, to {path.parent}", flush=True
        )
        data.write_job(path.parent)
    # The validation clips choose only the epoch, so the demo makes do with them as its test.
    job = load_job(path, ["channels.test={tfrecords: data/validation}"])
    print(f"running {path}", flush=True)
    return LocalLaunch(job, path.parent).run(out)
