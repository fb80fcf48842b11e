"""Leading terms after cancellation, against mpmath at high precision."""

import mpmath
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st
from sympy import exp, gamma, log, lowergamma, pi, sqrt, uppergamma

import symbound as sb
from symbound import n

HALF = sp.S.Half


def evaluate_at_size(expr, size, digits):
    x = sp.Dummy(positive=True)
    with mpmath.workdps(digits):
        return sp.lambdify(x, expr.xreplace({n: x}), "mpmath")(mpmath.mpf(size))


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        (exp(exp(-n)) - 1 - exp(-n), exp(-2 * n) / 2),
        (exp(n + exp(-n)) - exp(n) + 5, 6),
        (exp(2**-n) - 1 - 2**-n + 3**-n, 3**-n),
        (exp(n**2 + exp(-(n**2))) - exp(n**2) + n, n),
        (sp.coth(n), 1),
        (sp.coth(n) - 1, 2 * exp(-2 * n)),
        (sp.cot(1 / n), n),
        (sp.tan(pi / 2 - 1 / n) - n, -1 / (3 * n)),
        (sp.loggamma(n) - (n - HALF) * log(n) + n - log(2 * pi) / 2, 1 / (12 * n)),
        (sp.factorial(n) / (sqrt(2 * pi * n) * (n / sp.E) ** n) - 1, 1 / (12 * n)),
        (1 - lowergamma(n / 2, n / 2) / gamma(n / 2), HALF),
    ],
)
def test_known_leading_terms(expr, expected):
    assert sp.simplify(sb.leading(expr) / expected) == 1


@pytest.mark.parametrize(
    "expr",
    [
        uppergamma(n, n) / gamma(n) - HALF,
        uppergamma(n, n) / gamma(n) - HALF + 1 / (3 * sqrt(2 * pi * n)),
        lowergamma(n, n + 1) / gamma(n) - HALF,
        uppergamma(n, n + 2 * sqrt(n)) / gamma(n),
        uppergamma(n, 2 * n),
        uppergamma(n, n / 2) - gamma(n),
        lowergamma(n, n / 3) * exp(n / 3) / (n / 3) ** n - 3 / (2 * n),
        uppergamma(HALF / 2, n) * exp(n) - n ** (-3 * HALF / 2),
        lowergamma(HALF / 2, 1 / n) - 4 * n ** (-HALF / 2),
    ],
)
def test_incomplete_gamma_functions(expr):
    ratio = evaluate_at_size(expr, 2000, 500) / evaluate_at_size(sb.leading(expr), 2000, 500)
    assert float(ratio) == pytest.approx(1, abs=0.15)


def test_oscillation_is_refused():
    with pytest.raises(sb.Undecided, match="oscillate"):
        sb.leading(sp.sin(n) * sp.atan(1 / n))
    assert sb.leading(sp.sin(n) / n**9 + sp.sin(1 / n) - 1 / n + 1 / (6 * n**3)) == n**-5 / 120


VANISHING_ARGUMENTS = st.sampled_from(
    [exp(-n), exp(-2 * n), 2**-n, 1 / n, exp(-n) / n, n * exp(-n)]
)
FUNCTIONS = st.sampled_from([exp, sp.sin, sp.cosh, lambda x: log(1 + x), lambda x: sqrt(1 + x)])
FACTORS = st.sampled_from([1, -1, n, exp(n), -exp(n), exp(-n), 2**n])
TERMS = st.builds(lambda c, f, x: c * f(x), FACTORS, FUNCTIONS, VANISHING_ARGUMENTS)


@pytest.mark.slow
@given(st.lists(TERMS, min_size=1, max_size=3))
def test_repeated_subtraction_of_the_leading_term(summands):
    expr = sp.Add(*summands)
    for _ in range(4):
        if (term := sb.leading(expr)) == 0:
            assert abs(evaluate_at_size(expr, 400, 2500)) < mpmath.mpf(10) ** -2000
            return
        ratio = evaluate_at_size(expr, 400, 2500) / evaluate_at_size(term, 400, 2500)
        assert float(ratio) == pytest.approx(1, abs=0.05)
        expr -= term
