"""Compiled code: arrays in, arrays out.

The names below are for people with models of their own. Each checks its input and shares the work
among threads, so it lives beside the models and is only forwarded from here.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    **dict.fromkeys(["log_gaussian", "gaussian_basis", "e_step"], "gaussians"),
    **dict.fromkeys(["forward", "backward", "forward_backward", "viterbi", "sample_states"], "hmm"),
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"fastkernels.{_HOMES[name]}.functions"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(_HOMES)
