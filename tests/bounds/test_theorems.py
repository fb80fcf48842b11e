from itertools import product
from math import comb, erf, sqrt

import numpy as np
import pytest
import sympy as sp

import symbound as sb
from symbound import d, n

gamma, s = sp.symbols("gamma s", positive=True)
R = sp.Rational
Q = sb.Normal(sb.Vector("mu", sqnorm=s))
LINEAR = sb.UStatistic(lambda x, y: x @ y, Q)
BERNOULLI = sb.Finite([0, 1])


def test_bounds_use_corrected_constants():
    bounds = LINEAR.bounds()
    remainder = sb.evaluate(bounds["normal"].terms["remainder"], n=101, d=98, s=1)
    assert remainder == pytest.approx(1.70710678118655)
    linear_part = sb.evaluate(bounds["degenerate"].terms["linear_part"], n=33, d=1022, s=1)
    assert linear_part == pytest.approx(0.5)


def test_bounds_are_scale_invariant():
    scaled = sb.UStatistic(lambda x, y: 7 * (x @ y), Q).bounds(2.5)
    for name, bound in LINEAR.bounds(2.5).items():
        first, second = (
            sb.evaluate(x.expression, n=40, d=9, s=2, epsilon=k)
            for x, k in ((bound, 1), (scaled[name], 7))
        )
        assert first == pytest.approx(second), name


def test_unknown_constants_are_named():
    bounds = LINEAR.bounds(sp.Symbol("nu"))
    assert {k for k, b in bounds.items() if b.explicit} == {"normal", "linear", "concentration"}
    assert "not a probability" in repr(bounds["quadratic"]) and "C " in sb.latex(
        bounds["quadratic"]
    )
    assert "normal" not in sb.UStatistic(lambda x, y: x @ y, sb.Normal(0)).bounds()


@pytest.mark.parametrize(("degree", "name"), [(2, "normal"), (2, "linear"), (3, "linear")])
def test_explicit_bounds_hold_for_the_exact_law(degree, name):
    kernels = {2: lambda x, y: x * y, 3: lambda x, y, z: x * y * z}
    statistic, size = sb.UStatistic(kernels[degree], BERNOULLI), 900
    mean, sd = 2.0**-degree, sqrt(sb.evaluate(statistic.components[1], n=size))
    values = [(comb(k, degree) / comb(size, degree) - mean) / sd for k in range(size + 1)]
    cdf = np.cumsum([comb(size, k) / 2**size for k in range(size + 1)])
    distance = max(abs(p - (1 + erf(x / sqrt(2))) / 2) for p, x in zip(cdf, values, strict=True))
    assert distance < sb.evaluate(statistic.bounds()[name].expression, n=size) < 0.4


def test_holder_bound_exceeds_absolute_moment():
    bound = LINEAR.bounds()["degenerate"]
    rng = np.random.default_rng(0)
    x, y = rng.normal([1, 0, 0], 1, (2, 200_000, 3))
    expected = np.mean(np.abs((x * y).sum(1) - 1) ** 3) ** (1 / 3)
    value = sb.evaluate(bound.where[sp.Symbol("M_full", positive=True)], d=3, s=1)
    assert expected < value < 1.1 * expected


def test_kurtosis_term_matches_gaussian_polynomial():
    # For normal data the component of order two is its own Gaussian polynomial.
    statistic = sb.UStatistic(lambda x, y: x @ y, sb.Normal(0))
    term = statistic.bounds()["fourth_moment_2"].terms["kurtosis"]
    assert sp.cancel(term**2 - R(2, 3) * statistic.cumulant(4) / statistic.variance**2) == 0


def test_parameter_named_epsilon_differs_from_threshold():
    epsilon = sp.Symbol("epsilon", positive=True)
    bound = sb.UStatistic(lambda x: epsilon * x, BERNOULLI).bounds()["concentration"]
    assert bound.expression == epsilon**2 / (4 * n * bound.free[0] ** 2)


@pytest.mark.parametrize("order", [0, 2])
def test_feature_expansion_error_matches_quadrature(order):
    regime = sb.UStatistic(sb.kernels.rbf(gamma), sb.Normal(0)).regime(d=n, gamma=d)
    expansion = regime.features(order)
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    error = 0.0
    for (x, v), (y, w) in product(zip(nodes, weights / weights.sum(), strict=True), repeat=2):
        series = sum((x * y / 3) ** k / (1, 1, 2)[k] for k in range(order + 1))
        error += v * w * (np.exp(-(x * x + y * y) / 6) * (np.exp(x * y / 3) - series)) ** 2
    assert sb.evaluate(expansion.squared_error, {d: 1}, gamma=3) == pytest.approx(error)
    assert [term.weight for term in expansion.terms] == [1, 1 / gamma, 1 / (2 * gamma**2)][
        : order + 1
    ]
