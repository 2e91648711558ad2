"""Peak memory of a call."""

import gc
import threading
import tracemalloc

import psutil

from .timing import Call


def _private_bytes(process: psutil.Process) -> int:
    """Resident memory without the pages of mapped files, where the system tells them apart."""
    memory = process.memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def peak_memory(call: Call) -> int:
    """Bytes that a call needs at its peak, beyond what was held before it. Warm it up first.

    This is the larger of two readings. Traced allocations miss those of compiled libraries, and
    sampled resident memory misses brief peaks and the reuse of pages that were freed earlier.
    """
    gc.collect()
    process, finished = psutil.Process(), threading.Event()
    resident = [_private_bytes(process)]

    def watch() -> None:
        while not finished.wait(0.005):
            resident.append(_private_bytes(process))

    watcher = threading.Thread(target=watch)
    watcher.start()
    tracemalloc.start()
    try:
        call()
        traced = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        finished.set()
        watcher.join()
    return max(traced, max(resident) - resident[0])
