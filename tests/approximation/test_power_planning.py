import numpy as np
import pytest
import sympy as sp
from scipy import stats as scipy_stats
from sympy import stats

import symbound as sb

p, rate = sp.symbols("p rate", positive=True)
PROPORTION = sb.UStatistic(lambda x: x, stats.Bernoulli("B", p))
WAITING_TIME = sb.UStatistic(lambda x: x, stats.Exponential("W", rate))


def compute_binomial_power(size, alternative, null, level):
    return scipy_stats.binom.sf(scipy_stats.binom.isf(level, size, null), size, alternative)


@pytest.mark.parametrize(
    ("size", "alternative", "null", "level"),
    [(10**6, 2e-6, 2e-7, 0.01), (10**9, 3e-8, 1e-8, 0.001), (1, 0.5, 0.01, 0.05)],
)
def test_power_with_discrete_null_is_binomial(size, alternative, null, level):
    power = PROPORTION.at(n=size, p=alternative).power(level=level, null={"p": null})
    assert power == pytest.approx(compute_binomial_power(size, alternative, null, level))


@pytest.mark.parametrize(("alternative", "null"), [(0.6, 0.5), (0.004, 0.001), (0.3, 0.1)])
def test_sample_size_is_first_size_on_sawtooth(alternative, null):
    sizes = np.arange(2, 5000)
    expected = sizes[np.argmax(compute_binomial_power(sizes, alternative, null, 0.05) >= 0.8)]
    assert PROPORTION.at(p=alternative).sample_size(0.8, level=0.05, null={"p": null}) == expected


def test_sample_size_finds_power_that_falls_with_size():
    size = WAITING_TIME.at(rate=1).sample_size(0.3, threshold=1.1)
    assert scipy_stats.gamma(size, scale=1 / size).sf(1.1) >= 0.3


def test_named_kind_is_refused_only_where_wrong():
    with pytest.raises(sb.Undecided, match="true power is 0.30"):
        WAITING_TIME.at(n=10, rate=1).power(level=0.001, null={"rate": 2}, kind="normal")
    power = WAITING_TIME.at(n=10**4, rate=1).power(1.01, kind="normal")
    assert power == pytest.approx(scipy_stats.norm.sf(1))


def test_named_kind_is_textbook_value_without_true_law():
    view = sb.UStatistic(lambda x: x, sb.Moments(0, 1)).at(n=100)
    assert view.power(0.1, kind="normal") == pytest.approx(scipy_stats.norm.sf(1))


@pytest.mark.slow
def test_measured_power_matches_chi_square():
    law = stats.Normal("X", 0, rate)
    view = sb.UStatistic(lambda x, y: (x - y) ** 2 / 2, law).at(n=3000, rate=1.03)
    reference = scipy_stats.chi2(2999)
    expected = reference.sf(reference.isf(0.05) / 1.03**2)
    assert view.power(level=0.05, null={"rate": 1}) == pytest.approx(expected, abs=0.005)
