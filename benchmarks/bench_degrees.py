"""Moments at higher degree, and of polynomials. The peer is sympy.stats, at one small size."""

from functools import partial
from itertools import combinations, pairwise, permutations

import sympy as sp
from sympy import stats

from benchmarks.measure import Case, load_symbound


def estimate_trace_of_square(x, y, z, w):
    return ((x - y) @ (z - w)) ** 2 / 4


def sum_pair_products(x, y, z, w):
    return sum((k + 1) * (a @ b) for k, (a, b) in enumerate(combinations((x, y, z, w), 2))) ** 2


def prepare_general_variance(kernel):
    sb = load_symbound()
    law = sb.Normal(sb.Vector("mu"), sb.SymmetricMatrix("Sigma"))
    return lambda: sb.UStatistic(kernel, law).variance


def estimate_third_cumulant(x, y, z):
    return x**3 - 3 * x**2 * y + 2 * x * y * z


def prepare_k_statistic():
    sb, law = load_symbound(), stats.Exponential("X", 1)
    sb.expect(lambda x: x, stats.Uniform("U", 0, 1))
    return lambda: sb.UStatistic(estimate_third_cumulant, law).variance


def prepare_k_statistic_peer():
    draws = [stats.Exponential(f"X{i}", 1) for i in range(4)]
    u = sum(estimate_third_cumulant(*chosen) for chosen in permutations(draws, 3)) / 24
    return lambda: stats.E(sp.expand(u**2)) - stats.E(sp.expand(u)) ** 2


def prepare_fourth_cumulant():
    sb = load_symbound()
    law = sb.Finite([0, 1, 3])
    return lambda: sb.UStatistic(lambda x, y, z, w: abs(x * y - z + 2 * w), law).cumulant(4)


def prepare_chain_bounds():
    sb, xs = load_symbound(), sp.symbols("x:200")
    laws = dict.fromkeys(xs, sb.Finite([-1, 0, 2]))
    return lambda: sb.Polynomial(sp.Add(*(a * b for a, b in pairwise(xs))), laws).bounds()


CASES = [
    Case(
        "Var of the degree-4 estimator of tr Sigma^2",
        partial(prepare_general_variance, estimate_trace_of_square),
        within=2,
    ),
    Case(
        "Var at degree 4, a square of six inner products, any Sigma",
        partial(prepare_general_variance, sum_pair_products),
        within=2,
    ),
    Case(
        "Var k_3, symbolic n; sympy.stats at n = 4",
        prepare_k_statistic,
        prepare_k_statistic_peer,
        2,
    ),
    Case("fourth cumulant at degree 4, on three points", prepare_fourth_cumulant, within=2),
    Case("all bounds of a quadratic chain in 200 variables", prepare_chain_bounds, within=2),
]
