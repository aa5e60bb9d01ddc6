import json

import numpy as np
import pytest

from pipemode.job.tally import Tally


@pytest.mark.parametrize(
    ("shape", "declared", "axes"),
    [((3,), (3,), 0), ((40, 40, 2), (40, 40, 2), (0, 1, 2)), ((5,), (None,), None)],
)
def test_a_tally_is_exact_and_stays_small(shape, declared, axes):
    values = np.random.default_rng(0).normal(1e6, 2, (9, *shape)).astype("float32")
    values[0] = np.nan
    tally = Tally(declared, missing=True)
    for batch in np.split(values, [1, 3]):
        tally.merge(tally.state_of(batch))
    np.testing.assert_allclose(tally.mean, np.nanmean(values.astype(float), axes), 1e-12)
    np.testing.assert_allclose(tally.spread, np.nanstd(values.astype(float), axes), 1e-8)
    assert len(json.dumps(tally.state())) < 300


def test_missing_labels_count_in_no_figure():
    numbers, classes = Tally((2,)), Tally((), missing=True, numbered=True)
    numbers.add([[1, np.nan], [3, -2]])
    numbers.add([2, np.inf])
    figures = numbers.count, numbers.low, numbers.high, numbers.mean
    assert np.stack(figures).tolist() == [[3, 1], [1, -2], [3, -2], [2, -2]]
    classes.add([2, -1, 2, 0])
    assert (classes.counts(4).tolist(), classes.low) == ([1, 0, 2, 0], 0)
