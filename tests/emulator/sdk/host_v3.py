"""Deploy, invoke and transform with version 3. Only the session differs from AWS."""

import json
import sys
import tarfile
from pathlib import Path

import hurry
import loopback
from sagemaker.core.helper.session_helper import Session
from sagemaker.core.transformer import Transformer
from sagemaker.serve import ModelBuilder

import local_pipe_emulator

hurry.up()
folder = Path(sys.argv[1])
(folder / "weights").write_text("trained")
with tarfile.open(folder / "model.tar.gz", "w:gz") as tar:
    tar.add(folder / "weights", "weights")
runner = local_pipe_emulator.ProcessRunner([sys.executable, "-S", "echo.py"])
with local_pipe_emulator.session(runner, folder=folder, buckets={"local": folder}) as local:
    session = Session(local)
    builder = ModelBuilder(
        image_uri="echo",
        s3_model_data_url="s3://local/model.tar.gz",
        role_arn="arn:aws:iam::000000000000:role/local",
        instance_type="ml.c5.xlarge",
        sagemaker_session=session,
    )
    model = builder.build()
    endpoint = builder.deploy(endpoint_name="echo")
    answers = [json.load(endpoint.invoke(body="[1]", content_type="application/json").body)]
    endpoint.delete()

    (folder / "in.txt").write_text("[3]")
    transformer = Transformer(
        model.model_name, 1, "ml.c5.xlarge", output_path="s3://local/out", sagemaker_session=session
    )
    transformer.transform("s3://local/in.txt", split_type="Line")
    answers.append(json.loads((folder / "out/in.txt.out").read_text()))
print(
    json.dumps({"seen": [[a["model"], a["start"]] for a in answers], "reached": loopback.attempts})
)
