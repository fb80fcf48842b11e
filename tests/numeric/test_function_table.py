"""Functions on rows and in balls, against mpmath's values through SymPy."""

import numpy as np
import pytest
import sympy as sp
from pytest import approx

import symbound as sb

x = sp.Symbol("x", real=True)

INNER, OUTER = [-0.7, 0.0, 0.3], [-2.5, 1.5, 30.25]
POSITIVE = [0.125, 0.7, 30.25]
CASES = {
    **dict.fromkeys([sp.sinc(x), sp.sec(x), sp.sech(x), sp.acot(x), sp.erfi(x), sp.Si(x)], INNER),
    **dict.fromkeys([sp.cot(x), sp.csc(x), sp.coth(x), sp.csch(x), sp.Ei(x), sp.frac(x)], OUTER),
    **dict.fromkeys([sp.asec(x), sp.acsc(x), sp.acoth(x), sp.acsch(x), sp.Mod(x, 2)], OUTER),
    **dict.fromkeys([sp.fresnels(x), sp.fresnelc(x), sp.airyai(x), sp.airybi(x)], OUTER),
    **dict.fromkeys([sp.polygamma(0, x), sp.polygamma(1, x), sp.polygamma(2, x)], OUTER),
    **dict.fromkeys([sp.Ci(x), sp.bessely(1, x), sp.LambertW(x), sp.beta(x, 3)], POSITIVE),
    **dict.fromkeys([sp.asech(x), sp.erfcinv(x), sp.LambertW(-x / 2, -1)], POSITIVE[:2]),
    sp.lowergamma(sp.Rational(1, 3), x): POSITIVE,
}


@pytest.mark.parametrize("expr", CASES, ids=str)
def test_function_has_mpmaths_values(expr):
    points, reference = CASES[expr], expr.rewrite(sp.erfinv)
    expected = [float(reference.subs(x, sp.Rational(str(point))).evalf(30)) for point in points]
    view = sb.UStatistic(lambda t: expr.subs(x, t), sb.Sampler(lambda rng, k: rng.random(k)))
    assert sb.evaluate(expr, x=points) == approx(expected, rel=1e-12, abs=0)
    assert [view.at(n=1)([point]) for point in points] == approx(expected, rel=1e-12, abs=0)


def test_sinc_product_kernel_on_rows():
    rows = np.random.default_rng(0).normal(size=(100, 5))
    gram = np.sinc((rows[:, None] - rows) / np.pi).prod(-1)
    statistic = sb.VStatistic(lambda a, b: sb.coordprod(sp.sinc, a - b), rows)
    assert statistic.at().value == approx(gram.mean(), rel=1e-12)
