"""AWS for tests: one moto server on loopback, which every client is pointed at."""

import logging
import os
import uuid

import boto3
import pytest


@pytest.fixture(scope="session", autouse=True)
def aws_endpoint():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    os.environ["AWS_ENDPOINT_URL"] = url = "http://{}:{}".format(*server.get_host_and_port())
    yield url
    server.stop()


@pytest.fixture
def s3(aws_endpoint):
    return boto3.client("s3")


@pytest.fixture
def bucket(s3):
    name = f"bucket-{uuid.uuid4().hex[:12]}"
    s3.create_bucket(Bucket=name)
    return name
