"""scikit-learn, with its parts put together where it has no such estimator."""

from typing import Any

from sklearn import linear_model, neural_network
from sklearn.mixture import GaussianMixture

from ..timing import Call
from ..workloads import Case
from ._assembled import BasisNetwork, MixtureClassifier
from ._drop_in import mixture_call
from ._supervised import our_fitted_model, parameters, supervised_call, training_data

NAME = "scikit-learn"
PACKAGE = "sklearn"


def handles(case: Case) -> bool:
    return case.method != "impute"


def gmm(case: Case) -> Call:
    return mixture_call(GaussianMixture, case)


def gmm_classifier(case: Case) -> Call:
    def new() -> MixtureClassifier:
        return MixtureClassifier(**parameters(case))

    return supervised_call(case, new, lambda: new().adopt(our_fitted_model(case)))


def rbf(case: Case) -> Call:
    return supervised_call(
        case, lambda: BasisNetwork(case), lambda: BasisNetwork(case).adopt(our_fitted_model(case))
    )


def mlp(case: Case) -> Call:
    linear = case.estimator == "Perceptron"

    def new() -> Any:
        return getattr(linear_model if linear else neural_network, case.estimator)(
            **parameters(case)
        )

    def fitted() -> Any:
        model = new().fit(*training_data(case))
        for name in ("coef_", "intercept_") if linear else ("coefs_", "intercepts_"):
            setattr(model, name, getattr(our_fitted_model(case), name))
        return model

    return supervised_call(case, new, fitted)
