import numpy as np
from numpy.testing import assert_allclose

from fastkernels.engine.rows import Rows
from fastkernels.gaussians.sample import SMALLEST_SAMPLE, on_sample


class ShortBlocks(Rows):
    def spans(self, row_work):
        return [slice(start, start + 100) for start in range(0, len(self.X), 100)]


def test_blocks_that_each_expect_less_than_a_row_still_fill_the_sample(rng):
    X = rng.normal(size=(200_000, 2))
    claimed_rows = 20 * len(X)  # as if these blocks were a twentieth of the data
    sample = on_sample(ShortBlocks(X), np.array([claimed_rows]), 2, 1, lambda block: block)
    assert SMALLEST_SAMPLE / 20 < len(sample.X) < 3 * SMALLEST_SAMPLE / 20
    assert_allclose(sample.weights.sum(), len(X), rtol=0.25)
