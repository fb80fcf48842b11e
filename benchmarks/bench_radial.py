"""Radial kernels, from the kernel to three numbers, and integrals against SciPy's quadrature."""

from functools import partial

import numpy as np
import sympy as sp

from benchmarks.measure import Case, load_symbound


def prepare_moments(kind, dimension):
    sb = load_symbound()

    def run_workload():
        Q = sb.Normal(sb.Vector("mu", sqnorm=4))
        view = getattr(sb, kind)(sb.kernels.imq(1, 0.5), Q, sb.Normal(0)).at(n=50, d=dimension)
        return view.mean, view.sigma2_cond, view.sigma2_full

    return run_workload


GRID = np.linspace(1, 100, 5000)


def prepare_grid():
    sb = load_symbound()
    t, a = sp.symbols("t a", positive=True)
    mean = sp.Integral(sp.exp(-t) / sp.sqrt(t) * (1 + 4 * t) ** -a, (t, 0, sp.oo))
    return lambda: sb.evaluate(mean, a=GRID)


def prepare_grid_peer():
    from math import exp, inf, sqrt

    from scipy.integrate import quad

    def evaluate_integrand(t, a):
        return exp(-t) / sqrt(t) * (1 + 4 * t) ** -a

    return lambda: [
        quad(evaluate_integrand, 0, inf, (a,), epsabs=0, epsrel=1e-9) for a in GRID.tolist()
    ]


def prepare_triple_integral():
    sb = load_symbound()
    x, y, z = sp.symbols("x y z")
    integrand = sp.exp(-abs(x - y) - abs(y - z) - abs(z - x))
    return lambda: sb.evaluate(sp.Integral(integrand, (x, 0, 1), (y, 0, 1), (z, 0, 1)))


def prepare_triple_integral_peer():
    """SciPy is told where the kinks are."""
    from math import exp

    from scipy.integrate import nquad

    def build_options(*outer):
        return {"points": outer, "epsabs": 0, "epsrel": 1e-9}

    def evaluate_integrand(x, y, z):
        return exp(-abs(x - y) - abs(y - z) - abs(z - x))

    return lambda: nquad(evaluate_integrand, [(0, 1)] * 3, opts=[build_options] * 3)


CASES = [
    Case("three IMQ moments of KSD, d = 100", partial(prepare_moments, "ksd", 100), within=2),
    Case("three IMQ moments of KSD, d = 1e6", partial(prepare_moments, "ksd", 10**6), within=2),
    Case("three IMQ moments of MMD, d = 1e6", partial(prepare_moments, "mmd", 10**6), within=2),
    Case("an integral at 5,000 values; scipy quad", prepare_grid, prepare_grid_peer, 2),
    Case(
        "a kinked triple integral; scipy nquad with its kinks",
        prepare_triple_integral,
        prepare_triple_integral_peer,
    ),
]
