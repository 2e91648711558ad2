"""What happens around the compilation of our kernels."""

import gc
import logging
import time
from functools import cache
from typing import Any

import numpy as np
from numba.core import event

_PATIENCE_SECONDS = 1.0


class CompileWatcher(event.Listener):
    """Says, once in a process, why a call is taking seconds, and pauses the garbage collector.

    The compiler makes millions of objects, and collections would take a fifth of its time. Instead,
    each function's garbage goes at once, while it is in the CPU's cache. Numba compiles under a
    global lock, so events from different threads never interleave.
    """

    def __init__(self) -> None:
        self.patience, self.depth, self.since = _PATIENCE_SECONDS, 0, 0.0
        self.was_collecting = False

    def on_start(self, compiling: event.Event) -> None:
        if _is_ours(compiling):
            if not self.depth:
                self.was_collecting, self.since = gc.isenabled(), time.monotonic()
                gc.disable()
            self.depth += 1

    def on_end(self, compiling: event.Event) -> None:
        if not _is_ours(compiling):
            return
        self.depth -= 1
        if self.was_collecting:
            gc.collect(0)
            if not self.depth:
                gc.enable()
        now, was_patient = time.monotonic(), self.patience > 0
        self.patience, self.since = self.patience - (now - self.since), now
        if was_patient and self.patience <= 0:
            logging.getLogger("fastkernels").warning(
                "fastkernels is compiling kernels for this CPU, which takes some seconds, once. "
                "`fastkernels warm` does it ahead of time."
            )


def watch(dispatcher: Any) -> Any:
    """Prepare the allocator when a kernel is first needed, so that an import leaves it alone."""
    compile_or_load = dispatcher.compile

    def compile_when_ready(signature: Any) -> Any:
        _keep_freed_memory()
        return compile_or_load(signature)

    dispatcher.compile = compile_when_ready
    return dispatcher


@cache
def _keep_freed_memory() -> None:
    # glibc hands freed memory back to the system, until it has seen one large array come and go.
    # Without this, every call would fault its scratch in again, at up to four times the cost.
    np.empty(30 << 20, np.uint8)


def _is_ours(compiling: event.Event) -> bool:
    return str(compiling.data["dispatcher"].py_func.__module__).startswith("fastkernels.")


event.register("numba:compile", CompileWatcher())
