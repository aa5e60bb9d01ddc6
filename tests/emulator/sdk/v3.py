"""A user's own ModelTrainer. Only the session differs from what they would run on AWS."""

import json
import logging
import sys

import loopback
from sagemaker.core.helper.session_helper import Session
from sagemaker.core.s3 import S3Downloader
from sagemaker.core.shapes import Channel, DataSource, S3DataSource, ShuffleConfig
from sagemaker.core.training.configs import Compute, MetricDefinition, SourceCode
from sagemaker.train import ModelTrainer

import local_pipe_emulator

logging.basicConfig(level=logging.INFO)  # This SDK shows the job's output through logging.
image, manifest, note, folder = sys.argv[1:]
runner = local_pipe_emulator.DockerRunner(network="none")
session = Session(local_pipe_emulator.session(runner, folder=folder))
trainer = ModelTrainer(
    training_image=image,
    role="SageMakerRole",
    compute=Compute(instance_type="ml.g5.xlarge", instance_count=1),
    training_input_mode="Pipe",
    source_code=SourceCode(source_dir="source", entry_script="train.py"),
    hyperparameters={"epochs": 5, "note": note},
    sagemaker_session=session,
).with_metric_definitions([MetricDefinition(name="loss", regex="loss=(.*);")])
source = S3DataSource(
    s3_uri=manifest, s3_data_type="AugmentedManifestFile", attribute_names=["image-ref", "label"]
)
frames = Channel(
    channel_name="train",
    data_source=DataSource(s3_data_source=source),
    record_wrapper_type="RecordIO",
    shuffle_config=ShuffleConfig(seed=1),
)
trainer.train([frames])
job = trainer._latest_training_job
S3Downloader.download(job.model_artifacts.s3_model_artifacts, folder, sagemaker_session=session)
[metric] = job.final_metric_data_list
opted_out = session.sagemaker_config["SageMaker"]["PythonSDK"]["Modules"]["TelemetryOptOut"]
print(json.dumps({"loss": metric.value, "opted out": opted_out, "reached": loopback.attempts}))
