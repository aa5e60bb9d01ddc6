"""The `pipe_emulator` fixture, which pytest finds by itself once the package is installed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import pytest

from local_pipe_emulator import Served, request, serve


@pytest.fixture
def pipe_emulator(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Callable[..., Served]]:
    """Serve channels, or a whole request, until the test ends, and set SAGEMAKER_BASE_DIR.

    `pipe_emulator(channel("train", folder), faults=[...])` takes `serve`'s keywords.
    """
    with ExitStack() as stack:

        def start(*given: Mapping[str, Any], **options: Any) -> Served:
            whole = len(given) == 1 and "ChannelName" not in given[0]
            if "root" not in options:
                options["root"] = tmp_path_factory.mktemp("opt-ml")
            served = stack.enter_context(serve(given[0] if whole else request(*given), **options))
            for name, value in served.env.items():
                monkeypatch.setenv(name, value)
            return served

        yield start
