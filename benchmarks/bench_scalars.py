"""Kernels of scalars. The peer is SymPy's integrator, on integrals that it can finish."""

import sympy as sp
from sympy import stats

from benchmarks.measure import Case, load_symbound


def prepare_gini():
    sb, law = load_symbound(), stats.Exponential("X", 1)
    sb.expect(lambda x: x, law)
    return lambda: sb.UStatistic(lambda x, y: abs(x - y), law).sigma2_cond


def prepare_gini_peer():
    x, y = sp.symbols("x y", positive=True)

    def run_workload():
        integrand = (x - y) * sp.exp(-y)
        conditional_mean = sp.integrate(integrand, (y, 0, x)) - sp.integrate(
            integrand, (y, x, sp.oo)
        )
        first, second = (
            sp.integrate(conditional_mean**k * sp.exp(-x), (x, 0, sp.oo)) for k in (1, 2)
        )
        return second - first**2

    return run_workload


def prepare_kendall():
    sb, rho = load_symbound(), sp.Symbol("rho")
    law = sb.Normal(0, [[1, rho], [rho, 1]])
    return lambda: sb.UStatistic(lambda x, y: sp.sign((x - y)[0] * (x - y)[1]), law).variance


def prepare_hoeffding():
    sb, law = load_symbound(), stats.Uniform("X", 0, 1)

    def compare_ranks(a, b, c):
        return sp.Heaviside(a - b, 1) - sp.Heaviside(a - c, 1)

    def evaluate_kernel(a, b, c, e, f):
        return (
            sp.prod(
                compare_ranks(a[i], b[i], c[i]) * compare_ranks(a[i], e[i], f[i]) for i in (0, 1)
            )
            / 4
        )

    return lambda: sb.UStatistic(evaluate_kernel, sb.Joint(law, stats.Uniform("Y", 0, 1))).variance


CASES = [
    Case("zeta_1 of Gini's mean difference, exponential law", prepare_gini, prepare_gini_peer, 2),
    Case("Var of Kendall's tau, bivariate normal", prepare_kendall, within=1),
    Case("Var of Hoeffding's D, degree 5", prepare_hoeffding, within=2),
]
