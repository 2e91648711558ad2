"""Log-likelihoods and statistics of rows whose columns each have their own family."""

import math

import numpy as np

from fastkernels.compiled.columnwise.counts import (
    LARGEST_COUNT,
    add_digamma_sums,
    add_log_rising,
    negative_binomial_coefficients,
    size_of,
)
from fastkernels.compiled.columnwise.gamma import gamma_coefficients, gamma_terms
from fastkernels.compiled.columnwise.layout import (
    CATEGORICAL,
    GAMMA,
    N_TERMS,
    NEGATIVE_BINOMIAL,
    NORMAL,
    POISSON,
    PRESENT,
    STUDENT_T,
    VALUE,
    VON_MISES,
    Columnwise,
    slots_of,
)
from fastkernels.compiled.columnwise.student_t import (
    add_bell_logs,
    add_normal_sums,
    add_student_sums,
    normal_coefficients,
    student_coefficients,
)
from fastkernels.compiled.columnwise.von_mises import (
    LARGEST_ANGLE,
    von_mises_coefficients,
    von_mises_terms,
)
from fastkernels.compiled.jit import inline, kernel, step
from fastkernels.compiled.simd import (
    NARROW,
    Shape,
    accumulate,
    fma,
    full,
    lanes,
    largest,
    load,
    maximum,
    row_sums,
    scratch,
    store,
    store_first,
    total,
    where,
    zeros,
)
from fastkernels.compiled.simd.views import row_of, view
from fastkernels.compiled.vmath import exp_above

_TILE = 240  # rows; at a power of two, the tile's rows would contend for the cache's sets
_ALL_TERMS = Shape(rows=N_TERMS)
_LOWEST = -1e300  # the peak of an impossible row


@inline
def _whole_vectors(count: int, like: np.ndarray) -> int:
    return count + -count % lanes(NARROW, like)


@step
def _read(
    X: np.ndarray, start: int, count: int, j: int, model: Columnwise, terms: np.ndarray
) -> bool:
    """Set the terms of column j. False if a value is outside its family's support."""
    family, low, high = model.families[j], -1.7e308, 1.7e308
    is_whole = family >= POISSON
    if family == VON_MISES:
        low, high = -LARGEST_ANGLE, LARGEST_ANGLE
    elif family == CATEGORICAL:
        low, high = 0.0, model.firsts[j + 1] - model.firsts[j] - 1.0
    elif is_whole or family == GAMMA:
        low, high = 0.0, LARGEST_COUNT if is_whole else high
    rounder = LARGEST_COUNT * is_whole

    for t in range(count, _whole_vectors(count, terms)):
        terms[VALUE, t] = np.nan
    for t in range(np.uint64(count)):
        terms[VALUE, t] = X[np.uint64(start) + t, np.uint64(j)]
    faults = nothing = zeros(NARROW, terms)
    for t in range(0, count, lanes(NARROW, terms)):
        x = load(NARROW, terms, (VALUE, t))
        present, x = where(x == x, nothing + 1.0, 0.0), where(x == x, x, 0.0)
        faults = where((x >= low) & (x <= high) & (x + rounder - rounder == x), faults, 1.0)
        for term, vector in enumerate((present, x, nothing, nothing)):
            store(vector, terms, (term, t))
    if family == GAMMA:
        gamma_terms(terms, count)
    elif family == VON_MISES:
        von_mises_terms(terms, count)
    return total(faults) == 0.0


@step
def _set_coefficients(family: int, values: np.ndarray, out: np.ndarray) -> None:
    if family == CATEGORICAL:
        for symbol in range(len(values)):
            out[symbol] = math.log(values[symbol])
        return
    if family == NORMAL:
        found = normal_coefficients(values)
    elif family == STUDENT_T:
        found = student_coefficients(values)
    elif family == GAMMA:
        found = gamma_coefficients(values)
    elif family == VON_MISES:
        found = von_mises_coefficients(values)
    elif family == POISSON:
        found = -values[0], math.log(values[0]), -1.0, 0.0
    else:
        found = negative_binomial_coefficients(values)
    out[0], out[1], out[2], out[3] = found


@step
def _add_logs(
    family: int, terms: np.ndarray, count: int, coefficients: np.ndarray, logs: np.ndarray
) -> None:
    if family == CATEGORICAL:
        for t in range(np.uint64(count)):
            if terms[PRESENT, t]:
                logs[t] += coefficients[np.uint64(terms[VALUE, t])]
    elif family <= STUDENT_T:
        add_bell_logs(terms, count, coefficients, logs)
    else:
        for t in range(0, count, lanes(NARROW, terms)):
            found = zeros(NARROW, terms)
            for k in range(N_TERMS):  # an impossible term has the coefficient -inf
                term = load(NARROW, terms, (k, t))
                found = where(term == 0.0, found, fma(term, coefficients[k], found))
            accumulate(found, logs, t)


@step
def _exponentiate(logs: np.ndarray, count: int, peaks: np.ndarray) -> float:
    """Take out each row's peak, in place. Returns the lowest finite exponent."""
    depth = zeros(NARROW, logs)
    for t in range(0, count, lanes(NARROW, logs)):
        peak = full(NARROW, logs, _LOWEST)
        for i in range(len(logs)):
            peak = maximum(load(NARROW, logs, (i, t)), peak)
        store_first(peak, peaks, t, count - t)
        for i in range(len(logs)):
            exponent = load(NARROW, logs, (i, t)) - peak
            depth = maximum(where(exponent > -np.inf, -exponent, 0.0), depth)
            store(exp_above(exponent, -700.0), logs, (i, t))
    return -largest(depth)


@step
def _tabulate(model: Columnwise, terms: np.ndarray, known: np.ndarray) -> None:
    """`add_log_rising` of small counts: at each component's r in each column, and last at 1."""
    d, n_known, nothing = len(model.families), known.shape[1], view(known, 0, 0)
    for t in range(n_known):
        terms[VALUE, t] = t
    add_log_rising(terms, n_known, 1.0, nothing, row_of(known, len(known) - 1))
    for i in range(len(model.values)):
        for j in range(d):
            if model.families[j] == NEGATIVE_BINOMIAL:
                at, width = slots_of(model, i, j)
                r = size_of(view(model.values, at, width))
                add_log_rising(terms, n_known, r, nothing, row_of(known, i * d + j))


@kernel
def columnwise_logs(X: np.ndarray, model: Columnwise, out: np.ndarray, peaks: np.ndarray) -> float:
    """out[t, i] = log p(X[t] | component i). Returns NaN at a value outside the support.

    If there is room for `peaks`, it gives what `exponentiate` would make of those logs.
    """
    families, _, values = model
    n_components, tile = len(values), min(_whole_vectors(len(X), out), _TILE)
    terms, logs = scratch(out, (N_TERMS, tile)), scratch(out, (n_components, tile))
    coefficients, lowest, d = scratch(out, values.shape), 0.0, len(families)
    for i in range(n_components):
        for j in range(len(families)):
            at, width = slots_of(model, i, j)
            _set_coefficients(families[j], view(values, at, width), view(coefficients, at, width))
    has_counts = False
    for j in range(d):
        has_counts |= POISSON <= families[j] <= NEGATIVE_BINOMIAL
    known = scratch(out, (n_components * d + 1, _TILE if has_counts and len(X) > 4 * _TILE else 0))
    if known.size:
        _tabulate(model, terms, known)
    for start in range(0, len(X), _TILE):
        count = min(len(X) - start, _TILE)
        for i in range(n_components):
            for t in range(0, count, lanes(NARROW, logs)):
                store(zeros(NARROW, logs), logs, (i, t))
        for j in range(len(families)):
            if not _read(X, start, count, j, model, terms):
                return np.nan
            family = families[j]
            if POISSON <= family <= NEGATIVE_BINOMIAL:
                add_log_rising(terms, count, 1.0, row_of(known, len(known) - 1), row_of(terms, 2))
            for i in range(n_components):
                at, width = slots_of(model, i, j)
                _add_logs(family, terms, count, view(coefficients, at, width), row_of(logs, i))
                if family == NEGATIVE_BINOMIAL:
                    r = size_of(view(values, at, width))
                    add_log_rising(terms, count, r, row_of(known, i * d + j), row_of(logs, i))
        if len(peaks):
            lowest = min(lowest, _exponentiate(logs, count, view(peaks, start, count)))
        for i in range(np.uint64(n_components)):
            for t in range(np.uint64(count)):
                out[np.uint64(start) + t, i] = logs[i, t]
    return lowest


@step
def _add_sums(
    family: int,
    terms: np.ndarray,
    count: int,
    values: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    if family == CATEGORICAL:
        for t in range(np.uint64(count)):
            sums[np.uint64(terms[VALUE, t])] += weights[t] * terms[PRESENT, t]
    elif family == NORMAL:
        add_normal_sums(terms, count, values, weights, sums)
    elif family == STUDENT_T:
        add_student_sums(terms, count, values, weights, sums)
    else:
        found = zeros(_ALL_TERMS, terms)
        for t in range(0, count, lanes(NARROW, terms)):
            found = fma(load(_ALL_TERMS, terms, (0, t)), load(NARROW, weights, t), found)
        accumulate(row_sums(found), sums, 0)
        if family == NEGATIVE_BINOMIAL:
            add_digamma_sums(terms, count, values, weights, sums)


@kernel
def columnwise_sums(X: np.ndarray, model: Columnwise, weights: np.ndarray, out: np.ndarray) -> bool:
    """Set the components × slots sums. False at a value outside the support."""
    families, _, values = model
    n_components, tile = len(values), min(_whole_vectors(len(X), out), _TILE)
    terms, by_component = scratch(out, (N_TERMS, tile)), scratch(out, (n_components, tile))
    for i in range(n_components):
        for slot in range(out.shape[1]):
            out[i, slot] = 0.0
    for start in range(0, len(X), _TILE):
        count = min(len(X) - start, _TILE)
        for i in range(np.uint64(n_components)):
            for t in range(np.uint64(count)):
                by_component[i, t] = weights[np.uint64(start) + t, i]
        for j in range(len(families)):
            if not _read(X, start, count, j, model, terms):
                return False
            for i in range(n_components):
                at, width = slots_of(model, i, j)
                own, sums = view(values, at, width), view(out, at, width)
                _add_sums(families[j], terms, count, own, row_of(by_component, i), sums)
    return True
