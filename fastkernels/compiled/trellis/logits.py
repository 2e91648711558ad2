"""Transition matrices by multinomial logit, and the derivatives for their M-step.

Steps lie along the last axis. The design is terms × steps, and its first row is ones.
"""

import numpy as np

from fastkernels.compiled.jit import inline, kernel
from fastkernels.compiled.simd import (
    WIDE,
    fma,
    full,
    lanes,
    load,
    load_first,
    maximum,
    scratch,
    store,
    store_first,
    total,
    zeros,
)
from fastkernels.compiled.simd.views import row_of
from fastkernels.compiled.vmath import exp_above, log

_CHUNK = 256  # steps, whose products stay in the cache
_REMOTE = 10.0  # beyond this a step imagines fewer moves, or an outlier would flatten the slopes


@kernel
def logit_matrices(
    coefficients: np.ndarray, design: np.ndarray, as_logs: bool, out: np.ndarray
) -> None:
    """out[i, :, t] = softmax(coefficients[i] @ design[:, t]), or its log."""
    (n, _, n_terms), n_steps = coefficients.shape, design.shape[1]
    row = scratch(design, (n, lanes(WIDE, design)))
    for t in range(0, n_steps, lanes(WIDE, design)):
        for i in range(n):
            top, mass = full(WIDE, design, -np.inf), zeros(WIDE, design)
            for j in range(n):
                logit = full(WIDE, design, coefficients[i, j, 0])
                for a in range(1, n_terms):
                    term = load_first(WIDE, design, (a, t), n_steps - t)
                    logit = fma(term, coefficients[i, j, a], logit)
                store(logit, row, (j, 0))
                top = maximum(top, logit)
            for j in range(n):
                logit = load(WIDE, row, (j, 0)) - top
                odds = exp_above(logit, -700.0)
                store(logit if as_logs else odds, row, (j, 0))
                mass += odds
            norm = log(mass) if as_logs else 1.0 / mass
            for j in range(n):
                value = load(WIDE, row, (j, 0))
                store_first(value - norm if as_logs else value * norm, out, (i, j, t), n_steps - t)


@inline
def _dot(a: np.ndarray, b: np.ndarray, count: int) -> float:
    sums = zeros(WIDE, a)
    for t in range(0, count, lanes(WIDE, a)):
        sums = fma(load(WIDE, a, t), load(WIDE, b, t), sums)
    return total(sums)


@kernel
def logit_derivatives(
    matrices: np.ndarray,
    flows: np.ndarray,
    design: np.ndarray,
    imagined: np.ndarray,
    is_free: np.ndarray,
    counts: np.ndarray,
    leaving: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
) -> None:
    """Add up the flows, and the derivatives of Σ flows × log matrices in the free coefficients.

    Each step's flows are taken to hold the `imagined` ones too, times its weight. leaving[i, t]
    gets their sum out of i. curvature[i, j, a, k, b] is the negated Hessian of row i.
    """
    n, (n_terms, n_steps), width = len(matrices), design.shape, lanes(WIDE, design)
    products = scratch(design, (n_terms * n_terms, _CHUNK))
    weights, values = scratch(design, _CHUNK), scratch(design, _CHUNK)
    for start in range(0, n_steps, _CHUNK):
        count = min(_CHUNK, n_steps - start)
        for t in range(0, count, width):
            at, left, weight = start + t, count - t, zeros(WIDE, design)
            reach = full(WIDE, design, _REMOTE)
            for a in range(n_terms):
                term = load_first(WIDE, design, (a, at), left)
                reach = maximum(reach, maximum(term, -term))
                for b in range(a + 1):
                    product = term * load_first(WIDE, design, (b, at), left)
                    store(product, products, (a * n_terms + b, t))
            for i in range(n):
                for j in range(n):
                    flow = load_first(WIDE, flows, (i, j, at), left)
                    weight, counts[i, j] = weight + flow, counts[i, j] + total(flow)
            weight *= _REMOTE / reach
            store(weight, weights, t)
            for i in range(n):
                out_of = zeros(WIDE, design)
                for j in range(n):
                    out_of += fma(weight, imagined[i, j], load_first(WIDE, flows, (i, j, at), left))
                store_first(out_of, leaving, (i, at), left)
        for i in range(n):
            for j in range(n):
                for k in range(-1, j + 1 if is_free[i, j] else -1):  # -1 stands for the gradient
                    if k >= 0 and not is_free[i, k]:
                        continue
                    for t in range(0, count, width):
                        at, left = start + t, count - t
                        expected = load_first(WIDE, leaving, (i, at), left)
                        expected *= load_first(WIDE, matrices, (i, j, at), left)
                        if k < 0:
                            flow = load_first(WIDE, flows, (i, j, at), left)
                            value = fma(load(WIDE, weights, t), imagined[i, j], flow) - expected
                        else:
                            other = load_first(WIDE, matrices, (i, k, at), left)
                            value = expected * ((1.0 if j == k else 0.0) - other)
                        store(value, values, t)
                    for a in range(n_terms):
                        for b in range(1 if k < 0 else a + 1):
                            found = _dot(values, row_of(products, a * n_terms + b), count)
                            if k < 0:
                                gradient[i, j, a] += found
                            else:
                                found += curvature[i, j, a, k, b]
                                curvature[i, j, a, k, b] = curvature[i, j, b, k, a] = found
                                curvature[i, k, a, j, b] = curvature[i, k, b, j, a] = found
