import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.random import SeedSequence, default_rng

import symbound as sb

VIEW = sb.UStatistic(lambda x: x[0], sb.Normal(0, dim=1)).at(n=2)


def build_child(index):
    return SeedSequence(0, spawn_key=(index,))


@pytest.mark.parametrize(
    "first, second",
    [
        (build_child(3358), build_child(53701)),
        (default_rng(build_child(3358)), default_rng(build_child(53701))),
        (default_rng(0),) * 2,
        *((1, 1 + 2**bit_count) for bit_count in (32, 64, 128, 512)),
        (np.uint64(2**63), np.uint64(2**63 + 1)),
    ],
)
def test_distinct_seeds_give_distinct_draws(first, second):
    assert not set(VIEW.simulate(5, first)) & set(VIEW.simulate(5, second))


def test_reported_seed_reproduces_estimates():
    estimates = VIEW.estimate(50, build_child(1))
    assert estimates.mean == VIEW.estimate(50, estimates.seed).mean


@pytest.mark.slow
def test_process_pool_recipe_runs_as_script(tmp_path):
    page = Path(__file__).parents[2].joinpath("docs", "simulation.md").read_text()
    (script := tmp_path / "recipe.py").write_text(re.findall(r"```python\n(.*?)```", page, re.S)[0])
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert float(result.stdout) == pytest.approx(2 * 3 / (20 * 19), rel=0.05)
