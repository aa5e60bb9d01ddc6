"""The check of a GPU instance, with the CPU in the place of a card."""

import pytest

import pipemode as pm
from pipemode.runtime import gpu


def test_the_probe_computes_with_pytorch(capsys):
    gpu.probe("ml.g5.xlarge", "CPU")
    assert "PyTorch runs on 1 CPU of ml.g5.xlarge" in capsys.readouterr().out


def test_a_build_without_cuda_fails_on_a_gpu_instance():
    with pytest.raises(pm.TrainingError, match=r"PyTorch sees no GPU.*make image-torch"):
        gpu.probe("ml.g5.xlarge")
