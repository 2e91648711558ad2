"""The decorators that compile kernels and their parts."""

from collections.abc import Callable
from contextlib import suppress
from pickle import UnpicklingError
from typing import Any, NoReturn

from numba import config, njit

from fastkernels.compiled.cache import Source
from fastkernels.compiled.versions import tested_internals
from fastkernels.compiled.watcher import watch

_internals = None if config.DISABLE_JIT else tested_internals()

# No fastmath: its flags let LLVM assume that -inf and NaN never occur, and kernels rely on both.
_KERNEL = _ALLOCATOR = _STEP = {"error_model": "numpy"}
if _internals:
    _KERNEL = _KERNEL | _internals.KERNEL_OPTIONS
    _ALLOCATOR = _ALLOCATOR | _internals.ALLOCATOR_OPTIONS
    _STEP = _STEP | _internals.STEP_OPTIONS
INLINE_OPTIONS = {**_STEP, "forceinline": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile an entry point: Python can call it, it frees the GIL, and it is cached on disk."""
    if config.DISABLE_JIT:
        return _refuse_to_interpret
    if not _internals:
        return watch(_stock_kernel(function))
    dispatcher = njit(nogil=True, **_KERNEL)(function)
    _internals.ignore_constants(dispatcher)
    _internals.cache_on_disk(dispatcher)
    return watch(dispatcher)


def allocator(function: Callable[..., Any]) -> Any:
    """Compile a part of a kernel that makes working space. Python cannot call it."""
    return _part(function, _ALLOCATOR)


def step(function: Callable[..., Any]) -> Any:
    """Compile a part of a kernel. It cannot allocate, and Python cannot call it.

    It counts no references, so it must not return an array that it was given, even in a tuple.
    """
    return _part(function, _STEP)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a `step` that is always inlined, as one that takes or returns vectors should be."""
    return _part(function, INLINE_OPTIONS)


def _part(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    dispatcher = njit(**options)(function)
    if _internals:
        _internals.ignore_constants(dispatcher)
    return dispatcher


def _stock_kernel(function: Callable[..., Any]) -> Any:
    """A kernel in Numba's own cache."""
    stamp = Source(function).stamp()
    # The name goes into those of the cache's files. Numba's own stamp misses edits to callees.
    function.__qualname__ += f"_{stamp}"
    try:
        dispatcher = njit(nogil=True, cache=stamp is not None, **_KERNEL)(function)
    except RuntimeError:  # no folder is writable
        return njit(nogil=True, **_KERNEL)(function)
    compile_or_load = dispatcher.compile

    def compile_despite_cache(signature: Any) -> Any:
        with suppress(OSError, EOFError, UnpicklingError):
            return compile_or_load(signature)
        if signature not in dispatcher.signatures:  # it was a read that failed, and not a write
            dispatcher.recompile()  # which empties the cache
        return compile_or_load(signature)

    dispatcher.compile = compile_despite_cache
    return dispatcher


def _refuse_to_interpret(*_: Any, **__: Any) -> NoReturn:
    raise RuntimeError(
        "fastkernels cannot run with NUMBA_DISABLE_JIT set, because its kernels are written in "
        "vector instructions that only the compiler knows. Unset that variable."
    )
