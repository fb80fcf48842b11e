"""What every benchmark shares: a case, and the timing of one side of it in a fresh process.

A side is a function that does its set-up and returns the work to time. A fresh process has empty
caches, so a derivation is timed as a user first meets it.
"""

import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from typing import NamedTuple

MAX_RUN_COUNT, TARGET_SECONDS = 3, 0.7

_PROCESSES = get_context("forkserver")
_PROCESSES.set_forkserver_preload(["numpy", "sympy"])


class Case(NamedTuple):
    """`faster` is the least ratio of the peer's time to ours; `within` and `megabytes` are caps."""

    name: str
    ours: Callable
    peer: Callable | None = None
    faster: float | None = None
    within: float | None = None
    megabytes: float | None = None


class Usage(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float


def _get_usage():
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    cpu_seconds = sum(usage.ru_utime + usage.ru_stime for usage in usages)
    return time.perf_counter(), cpu_seconds, max(usage.ru_maxrss for usage in usages) / 1024


def _time_side(module, index, side):
    run_workload = getattr(import_module(module).CASES[index], side)()
    before = _get_usage()
    run_workload()
    return Usage(*(end - start for start, end in zip(before, _get_usage(), strict=True)))


def measure_side(module, index, side):
    """The best of a few runs of one side of a module's case, or the only run if it is slow."""
    runs = []
    while len(runs) < MAX_RUN_COUNT and sum(run.seconds for run in runs) < TARGET_SECONDS:
        with ProcessPoolExecutor(1, _PROCESSES) as pool:
            runs.append(pool.submit(_time_side, module, index, side).result())
    return min(runs)


def load_symbound():
    """symbound, with its modules imported, so that a case times work and not imports."""
    import symbound as sb

    sb.UStatistic(lambda x: x[0], sb.Normal(0)).at(n=3).variance.is_integer()
    return sb
