import botocore.session
import pytest
from moto.ec2.models.instance_types import INSTANCE_TYPES

from pipemode.job.instances import Instance, gpu_doubt, instance, more_disk


def test_every_training_type_agrees_with_what_ec2_says_of_it():
    ec2 = INSTANCE_TYPES
    service = botocore.session.get_session().get_service_model("sagemaker")
    types = [name for name in service.shape_for("TrainingInstanceType").enum if name[3:] in ec2]
    assert len(types) > 100
    for name in types:
        known, real = instance(name), ec2[name[3:]]
        gpus = sum(gpu["Count"] for gpu in real.get("GpuInfo", {}).get("Gpus", ()))
        assert (known.gpus, known.local_storage) == (gpus, real["InstanceStorageSupported"]), name
        assert known.memory in (None, real["MemoryInfo"]["SizeInMiB"] * 2**20), name


def test_the_default_type():
    assert instance("ml.g5.xlarge") == Instance(16 * 2**30, 1, local_storage=True, unusable="")


@pytest.mark.parametrize(
    ("name", "why"),
    [
        *[(name, "too old") for name in ("ml.p2.xlarge", "ml.p3.2xlarge", "ml.p3dn.24xlarge")],
        *[(name, "Arm") for name in ("ml.c7g.large", "ml.g5g.xlarge", "ml.p6e-gb200.36xlarge")],
        *[(name, "not NVIDIA") for name in ("ml.trn1.2xlarge", "ml.inf2.xlarge", "ml.g4ad.xlarge")],
    ],
)
def test_types_that_the_images_cannot_use_say_why(name, why):
    assert why in instance(name).unusable


@pytest.mark.parametrize("name", ["local", "ml.z9.xlarge", "ml.g5.huge", ""])
def test_nothing_is_guessed_of_an_unknown_name(name):
    assert instance(name) is None


@pytest.mark.parametrize(
    ("kind", "advised"), [("ml.g5.xlarge", False), ("ml.m5d.large", False), ("ml.c5.xlarge", True)]
)
def test_a_larger_volume_is_advised_only_where_there_is_one(kind, advised, monkeypatch):
    monkeypatch.setenv("PIPEMODE_INSTANCE_TYPE", kind)
    assert ("volume_gb" in more_disk()) == advised
    monkeypatch.setenv("LOCAL_PIPE_EMULATOR", "1")
    assert "volume_gb" not in more_disk()


def test_only_blackwell_cards_are_doubted():
    kinds = ["ml.g7.2xlarge", "ml.g7e.2xlarge", "ml.p6-b200.48xlarge", "ml.g6e.xlarge", "local"]
    assert [bool(gpu_doubt(kind)) for kind in kinds] == [True, True, True, False, False]
