"""Independent columns of any families: their M-step, and whole fits of small models."""

from typing import NamedTuple

import numpy as np

from fastkernels.compiled.columnwise.counts import update_negative_binomial
from fastkernels.compiled.columnwise.gamma import update_gamma
from fastkernels.compiled.columnwise.layout import (
    CATEGORICAL,
    GAMMA,
    NEGATIVE_BINOMIAL,
    NEGLIGIBLE_WEIGHT,
    NORMAL,
    STUDENT_T,
    VON_MISES,
    Bounds,
    Columnwise,
    bounded,
    slots_of,
)
from fastkernels.compiled.columnwise.mixing import columnwise_mixture_pass
from fastkernels.compiled.columnwise.passes import columnwise_logs, columnwise_sums
from fastkernels.compiled.columnwise.student_t import update_normal, update_student
from fastkernels.compiled.columnwise.von_mises import update_von_mises
from fastkernels.compiled.em.chain import ChainInTraining, sum_of, update_chain
from fastkernels.compiled.em.probabilities import (
    Probabilities,
    normalize_row,
    renormalize,
    update_probabilities,
)
from fastkernels.compiled.em.progress import Progress, conclude_pass, is_extrapolated, wants_pass
from fastkernels.compiled.jit import kernel, step
from fastkernels.compiled.simd import scratch
from fastkernels.compiled.simd.views import flat, view
from fastkernels.compiled.trellis.serial import serial_workspace


class Training(NamedTuple):
    model: Columnwise
    bounds: Bounds
    floors: np.ndarray  # each column's least variance, for where no bound can say it
    vector: np.ndarray  # the parameters in the order in which `Progress` extrapolates them
    places: np.ndarray  # where each of those lies in the model's values


@step
def _update_categorical(values: np.ndarray, bounds: Bounds, counts: np.ndarray) -> None:
    total, shape = 0.0, (1, len(values))
    for symbol in range(len(values)):
        total += counts[symbol]
    if total > NEGLIGIBLE_WEIGHT and bounds.lowest[0] < bounds.highest[0]:
        for symbol in range(len(values)):
            values[symbol] = counts[symbol]
        normalize_row(view(values, 0, shape), view(bounds.lowest, 0, shape), 0, total)


@kernel
def update_columnwise(training: Training, all_sums: np.ndarray) -> None:
    """The M-step, of the model and then of its vector."""
    model, bounds, floors, vector, places = training
    for i in range(len(all_sums)):
        for j in range(len(floors)):
            family, (at, width) = model.families[j], slots_of(model, i, j)
            values, sums = view(model.values, at, width), view(all_sums, at, width)
            own = Bounds(view(bounds.lowest, at, width), view(bounds.highest, at, width))
            if family == CATEGORICAL:
                _update_categorical(values, own, sums)
            elif family == GAMMA:
                update_gamma(values, own, sums, floors[j])
            elif not sums[0] > NEGLIGIBLE_WEIGHT:
                continue
            elif family == NORMAL:
                update_normal(values, own, sums)
            elif family == STUDENT_T:
                update_student(values, own, sums)
            elif family == VON_MISES:
                update_von_mises(values, own, sums)
            elif family == NEGATIVE_BINOMIAL:
                update_negative_binomial(values, own, sums)
            else:
                values[0] = bounded(sums[1] / sums[0], own, 0)
    for k in range(len(places)):
        vector[k] = flat(model.values)[places[k]]


@step
def _begin_pass(training: Training, progress: Progress) -> None:
    """Make the vector a model again, as an extrapolation may have left it none."""
    model, bounds, _, vector, places = training
    for k in range(len(places)):
        flat(model.values)[places[k]] = vector[k]
    for i in range(len(model.values) if is_extrapolated(progress) else 0):
        for j in range(len(model.families)):
            at, width = slots_of(model, i, j)
            values = view(model.values, at, width)
            own = Bounds(view(bounds.lowest, at, width), view(bounds.highest, at, width))
            if model.families[j] == CATEGORICAL:
                _update_categorical(values, own, values)
            else:
                for slot in range(len(values)):
                    values[slot] = bounded(values[slot], own, slot)


@kernel
def iterate_columnwise_hmm(
    X: np.ndarray, chain: ChainInTraining, training: Training, progress: Progress
) -> bool:
    """Iterate until `progress` pauses. False if logs are needed, or X is outside the support."""
    (n_steps, n_states), model = chain.posteriors.shape, training.model
    table, peaks = scratch(X, (n_steps, n_states)), scratch(X, n_steps)
    sums = scratch(X, model.values.shape)
    work, no_symbols = serial_workspace(n_states, chain.longest), chain.bounds[:0]
    while wants_pass(progress):
        _begin_pass(training, progress)
        if not columnwise_logs(X, model, table, peaks) <= 0:
            return False
        score = update_chain(chain, table, no_symbols, work, progress) + sum_of(peaks, n_steps)
        if score == score:
            columnwise_sums(X, model, chain.posteriors, sums)
            update_columnwise(training, sums)
        elif not is_extrapolated(progress):
            return False
        progress.objectives[0] = score
        of_chain = flat(chain.start.values), flat(chain.moves.values)
        conclude_pass(progress, (*of_chain, flat(training.vector)))
    return True


@kernel
def iterate_columnwise_mixture(
    X: np.ndarray,
    row_weights: np.ndarray,
    mass: float,
    mixing: Probabilities,
    training: Training,
    progress: Progress,
) -> bool:
    """Iterate until `progress` pauses. False if some row is impossible, or outside the support."""
    model, weights = training.model, mixing.values
    counts, sums = scratch(X, weights.shape), scratch(X, model.values.shape)
    while wants_pass(progress):
        if is_extrapolated(progress):
            renormalize(mixing)
        _begin_pass(training, progress)
        score = columnwise_mixture_pass(X, row_weights, model, flat(weights), flat(counts), sums)
        if score > -np.inf:
            update_probabilities(mixing, counts)
            update_columnwise(training, sums)
        elif not is_extrapolated(progress):
            return False
        progress.objectives[0] = score / mass
        conclude_pass(progress, (flat(weights), flat(training.vector)))
    return True
