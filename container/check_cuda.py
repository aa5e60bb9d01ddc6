"""Check, with no GPU, that TensorFlow's own loader finds each CUDA library in the GPU image."""

import ctypes
import subprocess
import sys
from pathlib import Path

import tensorflow as tf

# TensorFlow opens these only once it has found a driver, so its loader is called directly.
LIBRARIES = {
    "CudaRuntime": "libcudart.so",
    "Cublas": "libcublas.so",
    "CublasLt": "libcublasLt.so",
    "Cufft": "libcufft.so",
    "Cusolver": "libcusolver.so",
    "Cusparse": "libcusparse.so",
    "Cupti": "libcupti.so",
    "Cudnn": "libcudnn.so",
    "Nccl": "libnccl.so",
    "Nvrtc": "libnvrtc.so",
}


def loads(framework, name, file):
    function = f"Get{name}DsoHandle"
    result = ctypes.create_string_buffer(64)  # Where the C++ function puts its StatusOr.
    framework[f"_ZN3tsl8internal9DsoLoader{len(function)}{function}Ev"](result)
    return f"/{file}" in Path("/proc/self/maps").read_text()


def main():
    if not tf.test.is_built_with_cuda():
        sys.exit("this TensorFlow is built without CUDA")
    package = Path(tf.sysconfig.get_lib())
    framework = ctypes.CDLL(package / "libtensorflow_framework.so.2")
    found = {file: loads(framework, name, file) for name, file in LIBRARIES.items()}
    # XLA compiles its kernels with this.
    ptxas = package.parent / "nvidia" / "cuda_nvcc" / "bin" / "ptxas"
    found["ptxas"] = subprocess.run([ptxas, "--version"], capture_output=True).returncode == 0
    for name, works in found.items():
        print(f"{name:16}{'loads' if works else 'DOES NOT LOAD'}")
    sys.exit(not all(found.values()))


if __name__ == "__main__":
    main()
