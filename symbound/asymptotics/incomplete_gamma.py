"""The incomplete gamma functions of (a, x), where a or x grows or x vanishes (DLMF, chapter 8)."""

from math import factorial

import sympy as sp
from flint import fmpq

from symbound.asymptotics.asymptotic_expansion import AsymptoticExpansion
from symbound.asymptotics.formula_expander import FormulaExpander
from symbound.runtime.cache import cache_results

# Deeper expansions keep their error term at this order, so they end as undecided.
MAX_TERM_COUNT = 9


def expand_incomplete_gamma(expander: FormulaExpander, expr: sp.Expr) -> AsymptoticExpansion | None:
    """The expansion of `uppergamma` or `lowergamma`, or None where no series here applies."""
    a, x = expr.args
    is_large = max(expander(a).compute_trend(), expander(x).compute_trend()) > 0
    if (
        not (is_large or expander(x).compute_trend() < 0)
        or min(expander(x).infer_sign(), expander(a).infer_sign()) <= 0
    ):
        return None
    term_count = min(expander.depth, MAX_TERM_COUNT)
    if expander(a).compute_trend() > 0 and expander(x / a - 1).compute_trend() < 0:
        return _expand_near_transition(expander, a, x, isinstance(expr, sp.uppergamma), term_count)
    if is_large:
        is_upper = expander(x - a).infer_sign() > 0
        tail = _expand_smaller_tail(expander, a, x, term_count).multiply_by_scalar(
            fmpq(1 if is_upper else -1)
        )
    else:
        is_upper = False
        series = sum((-x) ** k / (factorial(k) * (a + k)) for k in range(term_count))
        tail = expander(x**a) * (expander(series) + expander(x**term_count).to_error_term())
    return tail if is_upper == isinstance(expr, sp.uppergamma) else expander(sp.gamma(a)) - tail


def _expand_smaller_tail(
    expander: FormulaExpander, a: sp.Expr, x: sp.Expr, term_count: int
) -> AsymptoticExpansion:
    """uppergamma(a, x) for x > a, or -lowergamma(a, x) for x < a, by integration by parts.

    With u_0 = 1 / (x - a) and u_(k+1) = x u_k' / (x - a), it is x^a exp(-x) times the sum of u_k.
    While x / a stays away from 1, the error after k terms is of order max(a, x)^(-k-1).
    """
    terms = [1 / (_X - _A)]
    for _ in range(term_count - 1):
        terms.append(sp.factor(_X * terms[-1].diff(_X) / (_X - _A)))
    series = sum(
        (expander(term.xreplace({_A: a, _X: x})) for term in terms), AsymptoticExpansion(expander)
    )
    return expander(x**a * sp.exp(-x)) * (
        series + expander((a + x) ** (-term_count - 1)).to_error_term()
    )


def _expand_near_transition(
    expander: FormulaExpander, a: sp.Expr, x: sp.Expr, is_upper: bool, term_count: int
) -> AsymptoticExpansion:
    """Temme's uniform expansion (DLMF 8.12), for x / a -> 1."""
    excess, side = x / a - 1, 1 if is_upper else -1
    eta = expander(excess).infer_sign() * sp.sqrt(2 * (excess - sp.log(x / a)))
    series = expander(a**-term_count).to_error_term()
    for k, c in enumerate(_compute_temme_series(term_count)):
        series += expander(a**-k) * expander(eta).compose_series(c.__getitem__, term_count)
    density = expander(sp.exp(-a * eta**2 / 2) / sp.sqrt(2 * sp.pi * a))
    normal_tail = expander(sp.erfc(side * eta * sp.sqrt(a / 2)) / 2)
    return expander(sp.gamma(a)) * (normal_tail + (density * series).multiply_by_scalar(fmpq(side)))


@cache_results(maxsize=MAX_TERM_COUNT)
def _compute_temme_series(term_count: int) -> list[list[fmpq]]:
    """At least count + 1 Taylor coefficients in eta of each of c_0, ..., c_(count - 1).

    With mu = x / a - 1, c_0 = 1 / mu - 1 / eta and c_k = c_(k-1)' / eta + g / mu, where the
    constant g is the one that cancels the pole at 0.
    """
    size = 3 * term_count
    # Differentiating eta^2 / 2 = mu - log(1 + mu) gives mu mu' = eta (1 + mu).
    mu = [fmpq(0), fmpq(1)]
    for m in range(2, size + 2):
        mu.append(mu[m - 1] / (m + 1) - sum(mu[j] * mu[m + 1 - j] for j in range(2, m)) / fmpq(2))
    # So eta / mu = mu' - eta.
    series = [[(m + 2) * mu[m + 2] - int(m == 0) for m in range(size)]]
    while len(series) < term_count:
        c = series[-1]
        series.append([(m + 2) * c[m + 2] - c[1] * series[0][m] for m in range(len(c) - 2)])
    return series


_A, _X = sp.symbols("a x", cls=sp.Dummy, positive=True)
