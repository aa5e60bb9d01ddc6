"""A user's own Estimator. Only the session differs from what they would run on AWS."""

import json
import sys

import loopback
import sagemaker
from sagemaker.estimator import Estimator
from sagemaker.inputs import ShuffleConfig, TrainingInput

import local_pipe_emulator

image, manifest, note, folder = sys.argv[1:]
runner = local_pipe_emulator.DockerRunner(network="none")
session = sagemaker.Session(local_pipe_emulator.session(runner, folder=folder))
estimator = Estimator(
    image,
    role="SageMakerRole",
    instance_count=1,
    instance_type="ml.g5.xlarge",
    input_mode="Pipe",
    entry_point="train.py",
    source_dir="source",
    hyperparameters={"epochs": 5, "note": note},
    metric_definitions=[{"Name": "loss", "Regex": "loss=(.*);"}],
    sagemaker_session=session,
)
frames = TrainingInput(
    manifest,
    s3_data_type="AugmentedManifestFile",
    attribute_names=["image-ref", "label"],
    record_wrapping="RecordIO",
    shuffle_config=ShuffleConfig(1),
)
# While it shows logs, this SDK looks at the job's status only twice a minute.
estimator.fit({"train": frames}, logs=False)
estimator.logs()
sagemaker.s3.S3Downloader.download(estimator.model_data, folder, sagemaker_session=session)
[metric] = estimator.latest_training_job.describe()["FinalMetricDataList"]
opted_out = session.sagemaker_config["SageMaker"]["PythonSDK"]["Modules"]["TelemetryOptOut"]
print(json.dumps({"loss": metric["Value"], "opted out": opted_out, "reached": loopback.attempts}))
