"""Leading terms and phase diagrams. The peer is sympy.limit, which is told the scale."""

from functools import partial

import sympy as sp

from benchmarks.measure import Case, load_symbound

gamma, s, a, b = sp.symbols("gamma s a b", positive=True)


def build_statistic(kind):
    sb = load_symbound()
    Q = sb.Normal(sb.Vector("mu", sqnorm=s))
    return sb, getattr(sb, kind)(sb.kernels.rbf(gamma), Q, sb.Normal(0))


def prepare_leading_term(kind, name, power, scale):
    sb, D = build_statistic(kind)
    formula, find = getattr(D, name), sb.leading
    return lambda: find(formula, d=sb.n, gamma=sb.d**power, s=4)


def prepare_sympy_limit(kind, name, power, scale):
    sb, D = build_statistic(kind)
    x = sp.Symbol("x", positive=True)
    formula = getattr(D, name).subs({sb.d: x, gamma: x**power, s: 4})
    return lambda: sp.limit(formula / x**scale, x, sp.oo)


def prepare_phases(kind):
    sb, D = build_statistic(kind)
    return lambda: D.phases({a: (0, 3), b: (0, 2)}, d=sb.n**a, gamma=sb.d**b, s=4)


TERMS = [
    ("mmd", "sigma2_cond", 1, -2),
    ("mmd", "sigma2_full", 1, -1),
    ("mmd", "sigma2_full", 2, -3),
    ("ksd", "sigma2_cond", 1, 0),
    ("ksd", "sigma2_full", sp.Rational(3, 2), 1),
]

CASES = [
    *(
        Case(
            f"leading {t[1]} of {t[0].upper()}, gamma = d^{t[2]}",
            partial(prepare_leading_term, *t),
            partial(prepare_sympy_limit, *t),
            5,
        )
        for t in TERMS
    ),
    *(
        Case(f"two-exponent phases of {kind.upper()}", partial(prepare_phases, kind), within=10)
        for kind in ("mmd", "ksd")
    ),
]
