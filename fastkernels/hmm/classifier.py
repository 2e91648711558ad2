"""A classifier of whole sequences, with one hidden Markov model for each class."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from fastkernels.distributions.categorical import Categorical, CategoricalEmissions, count_symbols
from fastkernels.distributions.design import Design
from fastkernels.engine.checks import check_n_jobs, check_probabilities
from fastkernels.engine.distributed import is_distributed
from fastkernels.engine.estimator import Estimator, all_or_nothing, check_fitted
from fastkernels.engine.scores import Classifier
from fastkernels.engine.sequence_gate import check_collection
from fastkernels.engine.sequences import Sequences
from fastkernels.engine.targets import check_classes, check_weights, class_priors, encode_labels
from fastkernels.fitting.steps import Steps
from fastkernels.hmm.base import BaseHMM
from fastkernels.hmm.gaussian import GaussianHMM
from fastkernels.hmm.general import HMM
from fastkernels.hmm.training import fit_models, warn_about
from fastkernels.trellis import queries
from fastkernels.trellis.chain import log_of
from fastkernels.trellis.emissions import Prepared


class HMMClassifier(Classifier, Estimator):
    """One hidden Markov model for each class. A sequence goes to the most probable class.

    Sequences are a list of arrays of steps × features, or a 3-D array.

    Parameters
    ----------
    hmm : BaseHMM, optional
        Copied for each class, with any start values that are set on it. By default, three
        left-right Gaussian states.
    priors : None, "uniform" or array-like
        Class probabilities, in the order of `classes_`. By default, the classes' frequencies.
    n_jobs : int, optional
        Threads; by default, as `hmm` says.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    classes_, priors_ : ndarray
    models_ : list of BaseHMM

    Examples
    --------
    >>> ramp = np.linspace(0, 1, 20)[:, None]
    >>> HMMClassifier().fit([ramp, ramp[::-1]], ["up", "down"]).predict([ramp[::2]]).tolist()
    ['up']
    """

    def __init__(
        self,
        hmm: BaseHMM | None = None,
        priors: ArrayLike | str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.hmm = hmm
        self.priors = priors
        self.n_jobs = n_jobs
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit each class's model to its own sequences. `y` has a label for each sequence."""
        template = self._template()
        self._check_local(X)
        template._learn_labels(X, is_list=True)
        design = template._training_design()
        sequences = self._checked(X, template, design, reset=True)
        sequences.weights = check_weights(sample_weight, len(sequences))
        sequences.ids = np.arange(len(sequences))  # for messages about one class's sequences
        self.classes_, groups = encode_labels(y, len(sequences))
        self.priors_ = class_priors(self.priors, np.bincount(groups, sequences.weights))
        _share_symbols(template, sequences)
        self.models_ = [clone(template) for _ in self.classes_]
        for model in self.models_:
            model._labels = dict(template._labels)
        members = (sequences.select(groups == g) for g in range(len(self.classes_)))
        datasets = [_arranged(design, own.weighted(own.weights)) for own in members]
        fit_models(self.models_, list(datasets), template.n_jobs, self.verbose or template.verbose)
        warn_about(self.models_, [f"Class {label!r}: " for label in self.classes_.tolist()])
        return self

    def log_likelihoods(self, X: Any) -> np.ndarray:
        """log p(sequence | class) as sequences × classes, without the priors."""
        check_fitted(self, "models_")
        check_classes(self.classes_, len(self.models_))
        self._check_local(X)
        if design := self.models_[0]._design():  # new labels say nothing for one class or another
            design = design._replace(ignores_new_labels=True)
        sequences = _arranged(design, self._checked(X, self.models_[0], design, reset=False))
        return np.column_stack([_scores(model._prepared(), sequences) for model in self.models_])

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Log posterior probabilities, as sequences × classes."""
        joint = self.log_likelihoods(X)
        joint += log_of(check_probabilities("priors_", self.priors_, joint.shape[1:]))
        hopeless = ~(joint.max(axis=1) > -np.inf)
        if hopeless.any():
            raise ValueError(
                f"No class's model can produce sequence {hopeless.argmax()}. Look for zeros in "
                "the models' start values, or for too few steps to reach their end_states."
            )
        joint -= joint.max(axis=1, keepdims=True)
        return joint - np.log(np.exp(joint).sum(axis=1, keepdims=True))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Posterior probabilities, as sequences × classes."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Each sequence's most probable class."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return np.asarray(self.classes_)[best]

    def _template(self) -> BaseHMM:
        if not isinstance(self.hmm, BaseHMM | None):
            raise ValueError(f"hmm must be one of fastkernels' HMMs; got {self.hmm!r}.")
        template = GaussianHMM(3, topology="left-right") if self.hmm is None else clone(self.hmm)
        if self.n_jobs is not None:
            template.n_jobs = self.n_jobs
        template._check_settings()
        return template

    def _check_local(self, X: Any) -> None:
        check_n_jobs(self.n_jobs)
        if is_distributed(X):
            raise ValueError(
                "HMMClassifier takes local sequences. With Dask, fit an HMM per class."
            )

    def _checked(self, X: Any, model: BaseHMM, design: Design | None, reset: bool) -> Sequences:
        rows, bounds = check_collection(self, X, reset, design)
        n_jobs = model.n_jobs if self.n_jobs is None else self.n_jobs
        return Sequences(rows, bounds, n_jobs=n_jobs).replace(ends=model._ends())


def _arranged(design: Design | None, sequences: Sequences) -> Sequences:
    return sequences if design is None else design.arranged(sequences)


def _share_symbols(template: BaseHMM, sequences: Sequences) -> None:
    """Every class must know every symbol."""
    family = template._distribution(template._start_values())
    if isinstance(family, Categorical) and family.n_symbols is None:
        name = "emissions__n_symbols" if isinstance(template, HMM) else "n_features"
        template.set_params(**{name: count_symbols(Steps(sequences))})


def _scores(model: Prepared, sequences: Sequences) -> np.ndarray:
    chain, emissions = model
    if isinstance(emissions, CategoricalEmissions):
        emissions = emissions.ignoring_new_symbols()  # they say nothing for one class or another
    return queries.scores(Prepared(chain, emissions), sequences)
