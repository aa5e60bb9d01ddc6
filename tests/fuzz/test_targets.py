"""The fuzz targets on their seeds and on a few fixed changes to them; `make fuzz` goes further."""

import random

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_raises_only_our_own_errors(name):
    run, seeds = TARGETS[name]
    assert seeds
    draw = random.Random(0)
    for seed in seeds:
        run(seed)
        for at in (draw.randrange(len(seed)) for _ in range(8)):
            run(seed[:at])
            run(seed[:at] + draw.randbytes(1) + seed[at + 1 :])
