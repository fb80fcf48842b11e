"""Compiled formulas, error control included. The peer is sympy.lambdify."""

from functools import partial

import mpmath
import numpy as np
import sympy as sp

from benchmarks.measure import Case, load_symbound


def derive_formula(kind, name):
    sb = load_symbound()
    gamma, s = sp.symbols("gamma s", positive=True)
    Q = sb.Normal(sb.Vector("mu", sqnorm=s))
    statistic = getattr(sb, kind)(sb.kernels.rbf(gamma), Q, sb.Normal(0))
    return sb, (sb.d, gamma, s), getattr(statistic, name)


def prepare_well_conditioned(kind, name, ours):
    sb, symbols, expr = derive_formula(kind, name)
    rng = np.random.default_rng(0)
    points = rng.integers(2, 20, 10**6).astype(float), *rng.uniform(1, 5, (2, 10**6))
    function = (sb if ours else sp).lambdify(symbols, expr)
    function(*(column[:100] for column in points))
    return lambda: function(*points)


def prepare_ill_conditioned(ours):
    sb, symbols, expr = derive_formula("mmd", "sigma2_cond")
    sizes = np.geomspace(1e6, 1e9, 5000).round()
    if ours:
        function = sb.lambdify(symbols, expr)
        function(sizes[:20], sizes[:20], 4)
        return lambda: function(sizes, sizes, 4)
    mpmath.mp.dps = 50
    function = sp.lambdify(symbols, expr, "mpmath")
    return lambda: [function(size, size, mpmath.mpf(4)) for size in map(mpmath.mpf, sizes)]


CASES = [
    Case(
        f"{kind} {name} on a million points",
        *(partial(prepare_well_conditioned, kind, name, o) for o in (1, 0)),
        1,
    )
    for kind, name in [("ksd", "sigma2_full"), ("ksd", "sigma2_cond"), ("mmd", "sigma2_full")]
]
CASES += [
    Case(
        "mmd sigma2_cond on 5000 cancelling points",
        *(partial(prepare_ill_conditioned, o) for o in (1, 0)),
        6,
    )
]
