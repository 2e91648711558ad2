"""Run hmmlearn's and scikit-learn's own tests on our classes, and count the failures by cause.

    python scripts/peer_tests.py [WORD ...]

With words, only the suites whose paths hold one of them run. The exit status is 1 if a failure
has no known cause. CI does not run this, since the tests change with the installed peers.
"""

import os
import re
import sys
from collections import Counter, defaultdict
from importlib import import_module
from pathlib import Path
from typing import Any

import pytest

# For each module of a peer, ours, and the names that ours replaces in it.
REPLACED = {
    "hmmlearn.hmm": (
        "fastkernels.hmm",
        ["CategoricalHMM", "GaussianHMM", "GMMHMM", "MultinomialHMM", "PoissonHMM"],
    ),
    "hmmlearn.base": ("fastkernels.base", ["ConvergenceMonitor", "DECODER_ALGORITHMS"]),
    "hmmlearn.utils": ("fastkernels.utils", ["fill_covars", "log_normalize", "normalize"]),
    "hmmlearn.vhmm": ("fastkernels.vhmm", ["VariationalCategoricalHMM", "VariationalGaussianHMM"]),
    "sklearn.mixture": ("fastkernels", ["BayesianGaussianMixture", "GaussianMixture"]),
    "sklearn.neural_network": ("fastkernels", ["MLPClassifier", "MLPRegressor"]),
    "sklearn.linear_model": ("fastkernels", ["Perceptron"]),
}
# The rest of test_base.py, and test_kl_divergence.py, test only private parts of hmmlearn.
SUITES = [
    "hmmlearn/tests/test_base.py::TestMonitor",
    "hmmlearn/tests/test_categorical_hmm.py",
    "hmmlearn/tests/test_gaussian_hmm.py",
    "hmmlearn/tests/test_gmm_hmm.py",
    "hmmlearn/tests/test_gmm_hmm_multisequence.py",
    "hmmlearn/tests/test_gmm_hmm_new.py",
    "hmmlearn/tests/test_multinomial_hmm.py",
    "hmmlearn/tests/test_poisson_hmm.py",
    "hmmlearn/tests/test_utils.py",
    "hmmlearn/tests/test_variational_categorical.py",
    "hmmlearn/tests/test_variational_gaussian.py",
    "sklearn/linear_model/tests/test_perceptron.py",
    "sklearn/mixture/tests/test_bayesian_mixture.py",
    "sklearn/mixture/tests/test_gaussian_mixture.py",
    "sklearn/mixture/tests/test_mixture.py",
    "sklearn/neural_network/tests/test_mlp.py",
]
PRIVATE = re.compile(r"AttributeError: .* has no attribute '_|<Mock id")
WORDING = "Regex pattern did not match"
# Tests that meet a difference, and where docs/ describes it.
DIFFERENCES = {
    "test_fit_ignored_init_warns": "hmm-migration.md: init_params",
    "test_fit_with_priors": "hmm-migration.md: the start",
    "test_underflow_from_scaling[scaling]": "hmm-migration.md: implementation",
    "invariant_to_sequence_ordering": "hmm-migration.md: random_state",
    "GMMHMMWithDiagCovars::test_score_samples_and_decode": "hmm-migration.md: random_state",
    "test_fit_mcgrory_titterington1d": "hmm-migration.md: random_state",
    "test_init_incorrect_priors": "variational.md: the first iterations",
    "test_random_fit": "variational.md: the first iterations",
    "test_fit_and_compare_with_em": "variational.md: which state is left unused",
    "test_initialization[": "variational.md: score may fall",
    "test_multiple_init": "mixtures.md: n_init",
    "test_gaussian_mixture_setting_best_params": "mixtures.md: reg_covar=0",
    "test_predict_proba_multilabel": "perceptrons.md: predict_log_proba",
    "test_verbose_sgd": "perceptrons.md: verbose",
    "test_mlp_diverging_loss": "perceptrons.md: divergence",
}
OUTCOMES = ("passed", "private", "wording", "documented", "UNEXPLAINED", "skipped")


class Tally:
    """A pytest plugin. Tests that the peer itself expects to fail count as skipped."""

    def __init__(self) -> None:
        self.counts: dict[str, Counter] = defaultdict(Counter)
        self.unexplained: list[str] = []

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when != "call" and report.passed:
            return
        outcome = "skipped" if hasattr(report, "wasxfail") else report.outcome
        if outcome == "failed":
            outcome = cause(report.nodeid, message := report.longrepr.reprcrash.message)
            if outcome == "UNEXPLAINED":
                self.unexplained.append(f"{report.nodeid}\n    {message[:300]}")
        self.counts[Path(report.fspath).name][outcome] += 1


def cause(test: str, message: str) -> str:
    if PRIVATE.search(message):
        return "private"
    if any(name in test for name in DIFFERENCES):
        return "documented"
    return "wording" if WORDING in message else "UNEXPLAINED"


def main(words: list[str]) -> int:
    peers = {name: import_module(name) for name in REPLACED}  # before any of them is changed
    for name, (ours, replaced) in REPLACED.items():
        vars(peers[name]).update({item: getattr(import_module(ours), item) for item in replaced})
    packages = Path(str(import_module("sklearn").__file__)).parent.parent
    suites = [str(packages / s) for s in SUITES if not words or any(word in s for word in words)]
    os.environ.setdefault("HMMLEARN_SEED", "0")  # some of its tests draw unseeded data
    sys.dont_write_bytecode = True  # nothing is written among the installed packages
    options = ["-q", "--tb=no", "-rN", "--disable-warnings", "-p", "no:cacheprovider"]
    status = pytest.main([*options, f"--rootdir={packages}", *suites], plugins=[tally := Tally()])

    print(*tally.unexplained, sep="\n")
    total = sum(tally.counts.values(), Counter())
    print(f"{'':32}", *(f"{outcome:>11}" for outcome in OUTCOMES))
    for suite, counts in [*tally.counts.items(), ("all", total)]:
        print(f"{suite:32}", *(f"{counts[outcome]:11}" for outcome in OUTCOMES))
    return int(bool(tally.unexplained) or status > pytest.ExitCode.TESTS_FAILED)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
