import os
import subprocess
import sys
import threading

from symbound.runtime.parallel import map_in_parallel

LATE_IMPORT_SCRIPT = """
from threadpoolctl import threadpool_info, threadpool_limits
from symbound.runtime.parallel import map_in_parallel

map_in_parallel(abs, [1, 2])
import scipy.linalg

threadpool_limits(2)
for libraries in map_in_parallel(lambda block: threadpool_info(), [1, 2]):
    assert {x["num_threads"] for x in libraries if x["user_api"] == "blas"} <= {1}, libraries
"""


def test_workers_are_counted_by_usable_cores(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 1)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    assert len(set(map_in_parallel(lambda block: threading.get_ident(), range(200)))) == 1


def test_workers_limit_a_blas_library_that_loads_later():
    subprocess.run([sys.executable, "-c", LATE_IMPORT_SCRIPT], check=True)
