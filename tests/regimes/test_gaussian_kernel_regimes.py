"""Propositions 3.12 and 3.13 and the cases between them, from the kernel alone."""

import mpmath
import pytest
import sympy as sp

import symbound as sb
from symbound import d, n

gamma, s, a, b = sp.symbols("gamma s a b", positive=True)
R = sp.Rational
Q, P = sb.Normal(sb.Vector("mu", sqnorm=s)), sb.Normal(0)
KSD, MMD = sb.ksd(sb.kernels.rbf(gamma), Q, P), sb.mmd(sb.kernels.rbf(gamma), Q, P)
G, t = (1 + 3 / (gamma * (gamma + 4))) ** (d / 4), d / gamma**2
BANDWIDTHS, SHIFTS = [R(1, 5), R(2, 5), R(1, 2), R(3, 4), 1, 2], [0, R(2, 5), R(3, 4), 3]


@pytest.mark.parametrize("shift", SHIFTS)
@pytest.mark.parametrize("bandwidth", BANDWIDTHS)
def test_order_of_rho_matches_propositions(bandwidth, shift):
    scaling = {"d": n, "gamma": d**bandwidth, "s": 2 * d**shift}
    shift_factor = 1 + sp.Min(sp.sqrt(d / s), gamma / s)
    is_narrow = bandwidth < R(1, 2)
    for statistic, order in (
        (KSD, G * (1 + d / (gamma * s)) if is_narrow else shift_factor),
        (MMD, G * shift_factor),
    ):
        assert sb.leading(statistic.rho / order, **scaling).is_number
    if is_narrow:
        expected = G * (1 + d / (gamma * s)) / sp.sqrt(1 + 1 / s)
        assert sb.leading(KSD.rho**2 / expected**2, **scaling) == 1
    if bandwidth > R(1, 2):
        expected = (d + 2 * s + 2 * s * d / gamma + 2 * s**2 * t) / (s + s**2 * t / 2)
        assert sb.leading(KSD.rho**2 / expected, **scaling) == 1
    if bandwidth > max(shift, R(1, 2)):
        assert sb.leading(MMD.rho**2 * (s + s**2 * t / 8) / (2 * (d + s)), **scaling) == 1


def test_rho_is_accurate_where_both_variances_underflow():
    view = KSD.at(n=50, d=10**6, gamma=300, s=4)
    assert view.sigma2_full < mpmath.mpf("1e-2000")
    with mpmath.workdps(50):
        g, k = mpmath.mpf(300), 10**6
        square = 16 * (g / (g + 2)) ** k
        cond = (g**2 / ((g + 1) * (g + 3))) ** (k // 2) * (
            16 + 4 * (g + 2) ** 2 / (g + 1) / (g + 3)
        )
        w = (g + 2) / (g * (g + 4))
        full = (g / (g + 4)) ** (k // 2) * (
            (4 + k * w) ** 2 + 8 + k / 2 + k * (w * (g + 2)) ** 2 / 2
        )
        assert view.rho == pytest.approx(
            float(mpmath.sqrt((full - square) / (cond - square))), 1e-11
        )


def test_median_bandwidth_has_normal_limit_in_high_dimension():
    regime = KSD.regime(d=n**2, gamma=d, s=4)
    assert regime.dominant == (2,) and regime.gaussian is True
    assert regime.rates(nu=3)["degenerate"] == R(1, 14)
    assert all(verdict.holds for verdict in regime.assumptions().values())
    assert regime.consistency.holds is False
    assert "O(n^{-1/14})" in sb.latex(regime) and "O(n**(-1/14))" in repr(regime)


def test_moment_ratio_fails_at_narrow_bandwidth():
    regime = MMD.regime(d=n, gamma=d ** R(1, 3), s=4)
    assert regime.assumptions()["moment_ratio"].holds is False
    assert set(regime.rates().values()) == {0} and regime.gaussian is None


def test_fixed_symbols_need_no_values_where_the_sign_can_be_proved():
    assert MMD.regime().dominant == MMD.regime(d=5).dominant == KSD.regime(d=1).dominant == (1,)
    assert KSD.regime(d=n).dominant == (2,)


def test_phase_diagram_matches_single_regimes():
    phases = KSD.phases({a: (0, 3), b: (0, 2)}, d=n**a, gamma=d**b, s=4)
    points = [
        (0, 0),
        (R(1, 2), 1),
        (R(4, 5), R(1, 2)),
        (1, 1),
        (R(6, 5), 2),
        (3, 2),
        (R(1, 2), 0.4),
    ]
    for x, y in points:
        region, regime = phases.locate(a=x, b=y), phases.regime(a=x, b=y)
        assert (region.dominant, region.rate.subs(a, x)) == (regime.dominant, regime.rate())
    assert [phases.locate(a=x, b=1).dominant for x in (0.5, 1, 2)] == [(1,), (1, 2), (2,)]
