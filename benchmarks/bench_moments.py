"""Deriving degree-two moments under isotropic normal laws. The peer is sympy.stats."""

from functools import partial

import sympy as sp
from sympy import stats

from benchmarks.measure import Case, load_symbound


def prepare_polynomial():
    sb = load_symbound()
    return lambda: sb.UStatistic(sb.kernels.polynomial(2), sb.Normal(sb.Vector("mu"))).sigma2_full


def prepare_polynomial_peer():
    means = sp.symbols("m:3", real=True)
    x, y = ([stats.Normal(f"{name}{i}", m, 1) for i, m in enumerate(means)] for name in "xy")
    u = (sum(a * b for a, b in zip(x, y, strict=True)) + 1) ** 2
    return lambda: stats.E(sp.expand(u**2)) - stats.E(sp.expand(u)) ** 2


def prepare_gaussian_moments(kind):
    sb = load_symbound()
    gamma, s = sp.symbols("gamma s", positive=True)

    def run_workload():
        Q = sb.Normal(sb.Vector("mu", sqnorm=s))
        statistic = getattr(sb, kind)(sb.kernels.rbf(gamma), Q, sb.Normal(0))
        return statistic.mean, statistic.sigma2_cond, statistic.sigma2_full

    return run_workload


CASES = [
    Case(
        "Var (x.y + 1)^2, symbolic d; sympy.stats at d = 3",
        prepare_polynomial,
        prepare_polynomial_peer,
        100,
    ),
    Case(
        "three Gaussian-kernel moments of MMD", partial(prepare_gaussian_moments, "mmd"), within=0.3
    ),
    Case(
        "three Gaussian-kernel moments of KSD", partial(prepare_gaussian_moments, "ksd"), within=0.3
    ),
]
