"""Spreads work on many recordings over several processes."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from observer.errors import ObserverError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_processes(work: Callable[[_Item], _Result], items: Sequence[_Item], jobs: int) -> Iterator[_Result]:
    """Like `map`, spread over `jobs` processes."""
    if min(jobs, len(items)) <= 1:
        yield from map(work, items)
        return
    # Forking is unsafe once the caller has threads, as a progress bar does.
    context, ignore_interrupts = multiprocessing.get_context("spawn"), (signal.SIGINT, signal.SIG_IGN)
    pool = ProcessPoolExecutor(min(jobs, len(items)), context, signal.signal, ignore_interrupts)
    try:
        yield from pool.map(work, items, chunksize=min(8, 1 + len(items) // (jobs * 16)))
    except (BrokenProcessPool, BrokenPipeError):
        cause = "did not start or was killed, perhaps for want of memory"
        remedy = "lower --jobs, to 1 if need be, or allow fewer cores with taskset"
        raise ObserverError(f"a worker {cause}; {remedy}") from None
    finally:
        pool.shutdown(cancel_futures=True)
