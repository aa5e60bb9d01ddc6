"""Train, deploy, predict and transform with version 2. Only the session differs from AWS."""

import json
import sys
import time
from pathlib import Path

import hurry
import loopback
import sagemaker
from sagemaker.async_inference import AsyncInferenceConfig
from sagemaker.deserializers import JSONDeserializer
from sagemaker.estimator import Estimator
from sagemaker.serializers import JSONSerializer

import local_pipe_emulator

hurry.up()
folder = Path(sys.argv[1])
runner = local_pipe_emulator.ProcessRunner([sys.executable, "-S", "echo.py", "train"])
with local_pipe_emulator.session(runner, folder=folder, buckets={"local": folder}) as local:
    session = sagemaker.Session(local)
    session.sagemaker_config = {}  # Checking them at every call would be slow.
    estimator = Estimator("echo", "SageMakerRole", 1, "ml.c5.xlarge", sagemaker_session=session)
    estimator.fit(logs=False)
    formats = {"serializer": JSONSerializer(), "deserializer": JSONDeserializer()}
    predictor = estimator.deploy(1, "ml.c5.xlarge", **formats)
    answers = [predictor.predict([1])]
    predictor.delete_model()
    predictor.delete_endpoint()

    config = AsyncInferenceConfig()
    predictor = estimator.deploy(1, "ml.c5.xlarge", async_inference_config=config, **formats)
    response = predictor.predict_async([2])
    # The SDK's own waiter leaves a thread that looks for a failure until its last attempt.
    while not (folder / response.output_path.removeprefix("s3://")).exists():
        time.sleep(0.05)
    answers.append(response.get_result())
    predictor.delete_endpoint()

    (folder / "in.txt").write_text("[3]")
    transformer = estimator.transformer(1, "ml.c5.xlarge", output_path="s3://local/out")
    transformer.transform("s3://local/in.txt", split_type="Line")
    answers.append(json.loads((folder / "out/in.txt.out").read_text()))
print(
    json.dumps({"seen": [[a["model"], a["start"]] for a in answers], "reached": loopback.attempts})
)
