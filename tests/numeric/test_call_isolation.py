"""Calls do not affect one another through threads or caches."""

import gc
import inspect
import json
import os
import pickle
import subprocess
import sys
import weakref
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

import numpy as np
import pytest
import sympy as sp
from pytest import approx

import symbound as sb
from symbound.runtime import cache


@pytest.mark.slow
def test_threads_match_serial_results_and_preserve_global_settings():
    command = [sys.executable, Path(__file__).with_name("threaded_jobs.py")]
    environment = os.environ | {"PYTHONPATH": str(Path(sb.__file__).parent.parent)}
    serial, threaded = (
        json.loads(subprocess.check_output([*command, k], env=environment)) for k in ("1", "12")
    )
    assert threaded["values"] == approx(serial["values"], rel=1e-9, abs=0)
    assert serial["settings_unchanged"] and threaded["settings_unchanged"]


def test_every_cache_of_a_module_or_class_is_bounded():
    members = []
    for module in walk_packages(sb.__path__, "symbound."):
        module_members = (
            [] if "__main__" in module.name else vars(import_module(module.name)).values()
        )
        for member in module_members:
            is_local_class = isinstance(member, type) and member.__module__ == module.name
            members += [member, *(vars(member).values() if is_local_class else ())]
    cached = [f for f in members if hasattr(f, "cache_info") and "symbound" in f.__module__]
    with_parameters = [f for f in cached if inspect.signature(f).parameters]
    assert len(with_parameters) > 50
    assert [f for f in with_parameters if f.cache_info().maxsize is None] == []


def test_cache_evicts_arrays_above_byte_limit(monkeypatch):
    monkeypatch.setattr(cache, "MAX_ARRAY_BYTES", 10**6)
    references = []
    for k in range(1, 21):
        law = sb.Normal(0, np.eye(130) + k)
        assert sb.evaluate(sb.expect(sb.sqnorm, law)) == approx(130 * (1 + k))
        references.append(weakref.ref(law.cov.atom.array))
    gc.collect()
    assert sum(array() is not None for array in references) <= cache.MIN_ARRAY_COUNT


def test_modified_closure_is_retraced():
    width = 1

    def evaluate_kernel(x, y):
        return sp.exp(-sb.sqnorm(x - y) / (2 * width))

    for width in (1, 2, 6):
        mean = sb.UStatistic(evaluate_kernel, sb.Normal(0)).at(n=5, d=2).mean
        assert mean == approx(width / (width + 2))


def test_black_boxes_with_equal_names_are_distinct():
    rows = np.array([[1.0], [2.0], [4.0]])
    for power in (1, 2):
        black_box = sb.BlackBox(lambda x, y, power=power: (x @ y.T) ** power)
        assert sb.UStatistic(black_box, rows).at().value == approx(
            np.mean(np.array([2, 4, 8]) ** power)
        )


@pytest.mark.parametrize("copy_value", [lambda x: x, lambda x: pickle.loads(pickle.dumps(x))])
def test_symbols_and_vectors_with_equal_names_are_distinct(copy_value):
    for sign, assumption in (1, "positive"), (-1, "negative"):
        a = sp.Symbol("a", **{assumption: True})
        assert copy_value(sb.UStatistic(lambda x, a=a: abs(a * x), sb.Finite([1]))).mean == sign * a
    for dim, length in (3, 1), (3, 2), (4, 2):
        law = sb.Normal(sb.Vector("mu", dim, sqnorm=length))
        assert copy_value(sb.UStatistic(sb.sqnorm, law)).mean == dim + length


def test_mutated_array_is_reread():
    mean = np.zeros(100)
    for index in (40, 50, 60):
        mean[index] = 1
        assert sb.expect(sb.sqnorm, sb.Normal(mean)) == 100 + int(mean.sum())
