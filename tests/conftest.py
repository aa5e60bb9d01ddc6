"""Settings for every test: nothing reaches AWS, and property tests are seeded and quick."""

import os
import shutil
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    TF_CPP_MIN_LOG_LEVEL="2",
)

# Never the user's own cache. Other tools' would move with it, and are needed where they are.
_USERS_CACHE = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
for name, folder in (("HF_HOME", "huggingface"), ("UV_CACHE_DIR", "uv"), ("PIP_CACHE_DIR", "pip")):
    os.environ.setdefault(name, f"{_USERS_CACHE}/{folder}")
_CACHES = tempfile.TemporaryDirectory(prefix="pipemode-test-caches-")
os.environ["XDG_CACHE_HOME"] = _CACHES.name
for name in ("PIPEMODE_CACHE_GB", "SAGEMAKER_MANAGED_WARMPOOL_CACHE_DIRECTORY"):
    os.environ.pop(name, None)


@pytest.fixture(autouse=True)
def _cold_cache():
    """No test finds the features or frames that another has left."""
    yield
    shutil.rmtree(f"{_CACHES.name}/pipemode", ignore_errors=True)


# A shell's background job ignores Ctrl-C, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

pytest_plugins = ["tests.support.aws", "tests.support.image"]
