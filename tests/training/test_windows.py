import os
import re
import shutil
import subprocess
import sys

from pipemode.job.file.load import load_job
from pipemode.launch.local import serve_job
from tests.support.needs import REPOSITORY

FOLDER = REPOSITORY / "training/windows"


def test_the_folder_holds_the_demos_job():
    assert (FOLDER / "job.yaml").read_text() == (REPOSITORY / "pipemode/demo/job.yaml").read_text()


def test_the_plain_script_fits_on_a_manifest_of_only_images_and_labels(tmp_path):
    copy = shutil.copytree(FOLDER, tmp_path / "copy", ignore=shutil.ignore_patterns("data", "out"))
    subprocess.run([sys.executable, copy / "make_data.py", "--clips=1", "--frames=25"], check=True)
    with serve_job(load_job(copy / "fit.yaml"), copy, tmp_path / "ml") as served:
        environ = {**os.environ, "SAGEMAKER_BASE_DIR": str(served.root)}
        output = subprocess.check_output([sys.executable, copy / "fit.py"], env=environ, text=True)
    assert len(re.findall(r"^2/2 .* loss: \d", output, re.MULTILINE)) == 3, output
    assert served.fifos_opened == {"train": 3}
    assert (served.root / "model/1/saved_model.pb").is_file()
