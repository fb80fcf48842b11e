import math
import sys
from concurrent.futures import ThreadPoolExecutor

import flint
import mpmath
import numpy as np
import pytest
from scipy import stats

import symbound as sb
from symbound.approximation.empirical_distribution import EmpiricalDistribution
from symbound.approximation.poisson_distribution import PoissonDistribution

NONCENTRAL, REFERENCE = sb.GeneralizedChiSquare([1], 3, 2), stats.ncx2(3, 2)
CHI_SQUARE, NORMAL = sb.GeneralizedChiSquare([1]), sb.GeneralizedChiSquare([], sigma=1)


@pytest.mark.parametrize(
    ("law", "function", "expected"),
    [
        (NONCENTRAL, lambda x: x > 3, REFERENCE.sf(3)),
        (NONCENTRAL, lambda x: 3 < x < 3.001, REFERENCE.sf(3) - REFERENCE.sf(3.001)),
        (NONCENTRAL, lambda x: x > 400, REFERENCE.sf(400)),
        (NONCENTRAL, math.floor, REFERENCE.sf(np.arange(1, 200)).sum()),
        (NORMAL, lambda x: max(x - 1, 0), stats.norm.pdf(1) - stats.norm.sf(1)),
        (NORMAL, lambda x: math.exp(15 * x), math.exp(112.5)),
        (NORMAL, lambda x: np.log(np.abs(x)), -(np.euler_gamma + math.log(2)) / 2),
        (CHI_SQUARE, lambda x: math.exp(0.48 * x), 5),
        (CHI_SQUARE, lambda x: x**-0.4, 2**-0.4 * math.gamma(0.1) / math.gamma(0.5)),
        (CHI_SQUARE, np.log, -np.euler_gamma - math.log(2)),
        (CHI_SQUARE, lambda x: math.log(math.exp(x)), 1),
    ],
)
def test_expect_matches_closed_form(law, function, expected):
    assert law.expect(function) == pytest.approx(expected, rel=1e-7, abs=0)


@pytest.mark.parametrize(
    ("law", "function"),
    [
        (CHI_SQUARE, lambda x: math.exp(x / 2)),
        (CHI_SQUARE, np.exp),
        (CHI_SQUARE, lambda x: 1 / x),
        (NORMAL, lambda x: 1 / x),
        (NORMAL, lambda x: np.exp(x**2 / 2)),
        (NORMAL, np.sqrt),
    ],
)
def test_expect_rejects_undefined_mean(law, function):
    with pytest.raises(sb.SymboundError, match="func"):
        law.expect(function)


def test_expect_over_far_tail_interval():
    assert NORMAL.expect(lb=20) == pytest.approx(stats.norm.pdf(20), rel=1e-8, abs=0)
    assert NORMAL.expect(ub=-20) == pytest.approx(-stats.norm.pdf(20), rel=1e-8, abs=0)


def test_expect_sums_over_atoms():
    law = sb.UStatistic(lambda x: x, sb.Finite([0, 1])).at(n=10).approximation()
    assert law.expect(lambda x: x > 0.65) == pytest.approx(stats.binom(10, 0.5).sf(6))
    assert law.expect(lambda x: 1, 0.3, 0.5) == pytest.approx(
        stats.binom(10, 0.5).pmf([4, 5]).sum()
    )


def test_expect_covers_bulk_and_tails_of_sample():
    draws = np.random.default_rng(0).standard_normal(2000)
    law = EmpiricalDistribution(draws)
    assert law.expect(lambda x: 1) == pytest.approx(1)
    assert law.expect() == pytest.approx(draws.mean())
    assert law.expect(lambda x: x > 5) == pytest.approx(law.sf(5))


def test_poisson_expect_sums_or_rejects_a_growing_series():
    law = PoissonDistribution(2)
    assert law.expect(np.exp) == pytest.approx(math.exp(2 * (math.e - 1)))
    assert law.expect(lambda x: 1, 0, 2) == pytest.approx(4 * math.exp(-2))
    with pytest.raises(sb.Undecided):
        law.expect(lambda x: math.exp(math.lgamma(x + 1) - x * math.log(2)))


def test_threads_leave_working_precision_unchanged():
    law, interval = sb.GeneralizedChiSquare([1], 1e-7), sys.getswitchinterval()
    points, before = [0.5, 1.0, 2.0, 3.0] * 2, (flint.ctx.prec, mpmath.mp.prec)
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(2) as pool:
            values = list(pool.map(law.sf, points))
    finally:
        sys.setswitchinterval(interval)
    assert (flint.ctx.prec, mpmath.mp.prec) == before
    assert values == pytest.approx(stats.chi2(1e-7).sf(points), rel=1e-9, abs=0)
