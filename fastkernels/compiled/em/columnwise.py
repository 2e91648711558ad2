"""Independent columns of any families: their M-step, and whole fits of a small HMM."""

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
from fastkernels.compiled.columnwise.passes import columnwise_logs, columnwise_sums
from fastkernels.compiled.columnwise.student_t import update_normal, update_student
from fastkernels.compiled.columnwise.von_mises import update_von_mises
from fastkernels.compiled.em.chain import ChainInTraining, sum_of, update_chain
from fastkernels.compiled.em.probabilities import normalize_row
from fastkernels.compiled.em.progress import Progress, conclude_pass, is_extrapolated, wants_pass
from fastkernels.compiled.jit import kernel, step
from fastkernels.compiled.simd import scratch
from fastkernels.compiled.simd.views import flat, view
from fastkernels.compiled.trellis.serial import serial_workspace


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
def update_columnwise(
    model: Columnwise, bounds: Bounds, floors: np.ndarray, all_sums: np.ndarray
) -> None:
    """The M-step. `floors` has each column's least variance, for where no bound can say it."""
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


@step
def _project(model: Columnwise, bounds: Bounds) -> None:
    """Make the values a model again, after an extrapolation."""
    for i in range(len(model.values)):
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
    X: np.ndarray,
    chain: ChainInTraining,
    model: Columnwise,
    bounds: Bounds,
    floors: np.ndarray,
    places: np.ndarray,
    trained: np.ndarray,
    progress: Progress,
) -> bool:
    """Iterate until `progress` pauses. False if logs are needed, or X is outside the support.

    `trained` holds the parameters in the order of `progress`, and `places` their slots.
    """
    (n_steps, n_states), values = chain.posteriors.shape, flat(model.values)
    table, peaks = scratch(X, (n_steps, n_states)), scratch(X, n_steps)
    sums = scratch(X, model.values.shape)
    work, no_symbols = serial_workspace(n_states, chain.longest), chain.bounds[:0]
    while wants_pass(progress):
        for k in range(len(places)):
            values[places[k]] = trained[k]
        if is_extrapolated(progress):
            _project(model, bounds)
        if not columnwise_logs(X, model, table, peaks) <= 0:
            return False
        score = update_chain(chain, table, no_symbols, work, progress) + sum_of(peaks, n_steps)
        if score == score:
            columnwise_sums(X, model, chain.posteriors, sums)
            update_columnwise(model, bounds, floors, sums)
        elif not is_extrapolated(progress):
            return False
        for k in range(len(places)):
            trained[k] = values[places[k]]
        progress.objectives[0] = score
        conclude_pass(progress, (flat(chain.start.values), flat(chain.moves.values), flat(trained)))
    return True
