"""The streaming study's targets are met by a stream, and missed by a wrong model."""

import numpy as np
import pandas as pd
from fastkernels_bench.settings import Settings
from fastkernels_bench.studies import streaming

from fastkernels.datasets import load_spoken_digits


def verdicts(rows):
    return [target.verdict for target in streaming.section(pd.DataFrame(rows)).targets]


def test_the_targets_can_be_missed():
    rows, digits = list(streaming.run(Settings("quick"))), load_spoken_digits()
    assert verdicts(rows) == ["met", "met"]
    frames = np.concatenate(digits.X_train[:100])
    model = streaming.train(streaming.STREAM, frames, 8, 0)
    model.means_[:3] += 1e3
    assert (
        verdicts([*rows, rows[-1] | streaming.judge(model, frames, digits.X_test)])
        == ["MISSED"] * 2
    )
