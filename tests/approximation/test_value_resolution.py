import numpy as np
import pytest
import sympy as sp
from scipy import stats as scipy_stats
from sympy import stats

import symbound as sb

NORMAL = stats.Normal("Z", 0, 1)


def test_lognormal_statistic_keeps_small_values_distinct():
    law = sb.PlugIn(lambda m: sp.exp(100 * m), NORMAL).at(n=5).approximation()
    expected = scipy_stats.lognorm(100 / 5**0.5)
    levels = [0.001, 0.05, 0.5, 0.95]
    assert law.cdf(expected.ppf(levels)) == pytest.approx(levels, rel=0.01)


@pytest.mark.parametrize("rate", [1, 20])
def test_likelihood_ratio_has_exact_lattice_law(rate):
    size, coin = 30, stats.Bernoulli("B", 0.5)
    law = sb.PlugIn(lambda m: sp.exp(-rate * size * m), coin).at(n=size).approximation()
    counts = np.array([12, 15, 20, 25])
    expected = scipy_stats.binom(size, 0.5).sf(counts - 1)
    assert law.cdf(np.exp(-rate * counts)) == pytest.approx(expected, rel=1e-6)


def test_narrow_kernel_has_true_lower_quantile():
    law = sb.UStatistic(sb.kernels.rbf(0.05), sb.Normal(0)).at(n=2, d=10).approximation()
    squared_distance = -0.1 * np.log(law.ppf(0.05))
    assert scipy_stats.chi2(10, scale=2).sf(squared_distance) == pytest.approx(0.05, rel=0.1)


def test_rounding_errors_at_zero_are_one_atom():
    law = sb.UStatistic(lambda x: x, sb.Finite([-0.3, 0.1, 0.2])).at(n=3).approximation()
    assert law.pmf(0) == pytest.approx(6 / 27)


def test_large_offset_keeps_atoms_or_is_refused():
    def build_law(offset):
        return sb.UStatistic(lambda x: x, sb.Finite([offset, offset + 1])).at(n=100).approximation()

    assert build_law(10**10).sf(1e10 + 0.505) == pytest.approx(scipy_stats.binom(100, 0.5).sf(50))
    with pytest.raises(sb.OutOfRange, match="subtract the mean"):
        build_law(10**12)


def test_infinite_values_are_an_atom():
    law = sb.PlugIn(sp.log, stats.Bernoulli("B", 0.05)).at(n=20).approximation()
    assert law.cdf(-10) == pytest.approx(0.95**20, abs=0.01)
