"""Densities with separate modes, gaps and poles. SciPy's distributions are the references."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats as scipy
from sympy import stats

import symbound as sb
from symbound.laws.density_sampler import DensitySampler
from symbound.laws.law import as_law

x = sp.Symbol("x", real=True)
REAL_LINE, UNIT_INTERVAL, HALF = sp.Interval(-sp.oo, sp.oo), sp.Interval(0, 1), sp.S.Half
NARROW_SCALE = sp.Rational(1, 1000)


def build_normal(mean, std):
    return sp.exp(-((x - mean) ** 2) / (2 * sp.S(std) ** 2)) / (std * sp.sqrt(2 * sp.pi))


def build_logistic(mean, scale):
    return 1 / (4 * scale * sp.cosh((x - mean) / (2 * scale)) ** 2)


TWO_MODES = (build_normal(-8, 1) + build_normal(8, 1)) / 2
# The density, its support, and the equally weighted components of the reference.
DENSITIES = {
    "two modes": (TWO_MODES, REAL_LINE, [scipy.norm(-8), scipy.norm(8)]),
    "distant narrow mode": (
        (build_normal(0, 1) + build_normal(1000, NARROW_SCALE)) / 2,
        REAL_LINE,
        [scipy.norm(), scipy.norm(1000, 1e-3)],
    ),
    "logistic modes": (
        (build_logistic(0, 1) + build_logistic(1000, NARROW_SCALE)) / 2,
        REAL_LINE,
        [scipy.logistic(), scipy.logistic(1000, 1e-3)],
    ),
    "lognormal modes": (
        (build_normal(0, 1) + build_normal(7, NARROW_SCALE)).subs(x, sp.log(x)) / (2 * x),
        sp.Interval(0, sp.oo),
        [scipy.lognorm(1), scipy.lognorm(1e-3, scale=np.exp(7))],
    ),
    "pole at 0": (1 / (2 * sp.sqrt(x)), UNIT_INTERVAL, [scipy.beta(0.5, 1)]),
    "pole at 1": ((1 - x) ** sp.Rational(-3, 4) / 4, UNIT_INTERVAL, [scipy.beta(1, 0.25)]),
    "gap": (HALF, UNIT_INTERVAL | sp.Interval(99, 100), [scipy.uniform(), scipy.uniform(99)]),
    "tiny scale": (build_normal(0, NARROW_SCALE**4), REAL_LINE, [scipy.norm(0, 1e-12)]),
    "overflowing factors": (
        x**999 * sp.exp(-x) / sp.factorial(999),
        sp.Interval(0, sp.oo),
        [scipy.gamma(1000)],
    ),
}


@pytest.mark.parametrize("name", DENSITIES)
def test_draws_follow_the_density(name):
    density, support, components = DENSITIES[name]
    draws = as_law(stats.ContinuousRV(x, density, support)).sample(
        np.random.default_rng(0), (50_000,)
    )
    result = scipy.kstest(
        draws, lambda t: np.mean([component.cdf(t) for component in components], axis=0)
    )
    assert result.pvalue > 1e-4


@pytest.mark.parametrize("name", ["two modes", "distant narrow mode", "logistic modes", "gap"])
def test_quadrature_finds_every_mode(name):
    density, support, components = DENSITIES[name]
    mean = sb.expect(lambda a: 1 / (1 + a**2 / 10**6), stats.ContinuousRV(x, density, support))
    quantiles = [component.ppf((np.arange(20_000) + 0.5) / 20_000) for component in components]
    assert sb.evaluate(mean) == pytest.approx(np.mean(1 / (1 + np.square(quantiles) / 1e6)))


def test_quadrature_finds_a_mode_whose_location_is_symbolic():
    m = sp.Symbol("m", real=True)
    law = stats.ContinuousRV(x, (build_logistic(0, 1) + build_logistic(m, NARROW_SCALE)) / 2)
    mean = sb.expect(lambda a: 1 / (1 + a**2 / 10**6), law)
    assert sb.evaluate(mean, m=1000) == pytest.approx(0.75, abs=1e-5)


def test_simulation_samples_both_modes():
    statistic = sb.UStatistic(lambda a, b: (a - b) ** 2 / 2, stats.ContinuousRV(x, TWO_MODES))
    assert np.mean(statistic.at(n=50).simulate(400, seed=0)) == pytest.approx(65, abs=1)


def test_trapezoidal_draws_follow_the_density():
    draws = as_law(stats.Trapezoidal("X", 1, 2, 4, 7)).sample(np.random.default_rng(0), (50_000,))
    assert scipy.kstest(draws, scipy.trapezoid(1 / 6, 1 / 2, 1, 6).cdf).pvalue > 1e-4


def test_sampler_refuses_mass_beyond_the_range_of_floats():
    log_cauchy = 1 / (sp.pi * x * (1 + sp.log(x) ** 2))
    with pytest.raises(sb.InvalidValue, match="mass found"):
        DensitySampler([(sp.S.Zero, sp.oo, log_cauchy)], x, "the law")


def test_invalid_density_is_rejected():
    with pytest.raises(sb.InvalidValue, match="negative"):
        as_law(stats.ContinuousRV(x, 4 * x - 1, UNIT_INTERVAL))
    c = sp.Symbol("c", positive=True)
    with pytest.raises(sb.InvalidValue, match="integrate to 1"):
        sb.UStatistic(lambda a: a, stats.ContinuousRV(x, c * x, UNIT_INTERVAL)).at(n=5, c=3)


def test_zero_of_the_density_cancels_a_pole():
    law = stats.ContinuousRV(x, x**2 * build_normal(0, 1))
    assert sb.expect(lambda a: 1 / a**2, law) == 1
