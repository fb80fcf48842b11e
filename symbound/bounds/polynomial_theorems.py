"""The theorems for polynomials of independent variables, from the moments that they need."""

from collections.abc import Collection, Mapping

import sympy as sp

from symbound.bounds.bound_records import Bound

# An assumption that no parameter carries keeps these apart from users' symbols of the same names.
m, sigma, kurt, influence, distance = sp.symbols(
    "m sigma Kurt M epsilon", extended_nonnegative=True
)

_INDEPENDENCE_HYPOTHESES = ("the variables are independent", "the variance is positive and finite")
_INFLUENCE_NOTE = (
    "M adds up the influences' powers of order nu. Where an influence has no closed form, the "
    "upper bound from its second and fourth moments stands for it."
)


def build_universality_bound(
    degree: int, variance: sp.Expr, influences: sp.Expr, nu: sp.Expr, t: sp.Expr | None = None
) -> Bound:
    """Theorem 4.1, at the point t or uniformly. `influences` bounds the sum of M_{nu;i}^nu."""
    weight = 1 if t is None else (1 + t**2) ** (nu / 2)
    symbolic_terms = {"influences": m * (influence / (weight * sigma**nu)) ** (1 / (nu * m + 1))}
    where = {m: sp.Integer(degree), sigma: sp.sqrt(variance), influence: influences}
    quantity = "the Kolmogorov distance between the centred polynomial and its Gaussian surrogate"
    if t is not None:
        quantity = "the gap at t between the distribution functions of q(X)/sigma and q(Xi)/sigma"
    name = "Gaussian universality" + " at t" * (t is not None)
    terms = _substitute_definitions(symbolic_terms, where)
    return Bound(
        name,
        quantity,
        terms,
        _INDEPENDENCE_HYPOTHESES,
        "Theorem 4.1",
        "C",
        symbolic_terms,
        where,
        (_INFLUENCE_NOTE,),
    )


def build_approximation_bound(
    degree: int, variance: sp.Expr, influences: sp.Expr, nu: sp.Expr, squared_distance: sp.Expr
) -> Bound:
    """Theorem 4.2, for a function at that mean squared distance from the polynomial."""
    exact = build_universality_bound(degree, variance, influences, nu)
    symbolic_terms = {"approximation": m * (distance / sigma) ** (2 / (2 * m + 1)), **exact.written}
    where = {**exact.where, distance: sp.sqrt(squared_distance)}
    return Bound(
        "Universality of an approximate polynomial",
        "the Kolmogorov distance between f(X) - E p(X) and the polynomial's Gaussian surrogate",
        _substitute_definitions(symbolic_terms, where),
        _INDEPENDENCE_HYPOTHESES,
        "Theorem 4.2",
        "C",
        symbolic_terms,
        where,
        (
            _INFLUENCE_NOTE,
            "epsilon is the root mean square distance between the function f and the polynomial p.",
        ),
    )


def get_fourth_moment_constant(orders: Collection[int]) -> sp.Expr | None:
    """The c of d_TV <= sqrt(c Kurt) for a sum of these Wiener chaoses, where there is one."""
    if len(orders) == 1:
        return sp.Rational(4 * max(orders) - 4, 3 * max(orders))
    return sp.Rational(3, 4) if set(orders) == {1, 2} else None


def build_fourth_moment_bound(orders: Collection[int], kurtosis: sp.Expr) -> Bound:
    """Proposition 4.6, for one chaos or for the first two. It fails for other sums."""
    symbolic_terms = {"kurtosis": sp.sqrt(get_fourth_moment_constant(orders) * kurt)}
    return Bound(
        "Fourth-moment bound",
        "the total variation distance between the standardised surrogate and N(0, 1)",
        _substitute_definitions(symbolic_terms, {kurt: kurtosis}),
        (
            "the surrogate is one Wiener chaos, or is linear plus quadratic",
            _INDEPENDENCE_HYPOTHESES[1],
        ),
        "Proposition 4.6",
        None,
        symbolic_terms,
        {kurt: kurtosis},
    )


def build_replacement_bound(variance: sp.Expr, cubes: sp.Expr, gaussian_cubes: sp.Expr) -> Bound:
    """Lemma 2.1 for a multilinear form, from the sums of the influences' third moments."""
    scale = 6 * sp.sqrt(variance) ** 3
    return Bound(
        "Lindeberg replacement",
        "the smooth distance between the standardised polynomial and its surrogate",
        {"data": cubes / scale, "surrogate": gaussian_cubes / scale},
        _INDEPENDENCE_HYPOTHESES,
        "Lemma 2.1",
        notes=("It is the largest gap in the mean of a function with third derivative at most 1.",),
    )


def _substitute_definitions(
    symbolic_terms: Mapping[str, sp.Expr], where: Mapping[sp.Symbol, sp.Expr]
) -> dict[str, sp.Expr]:
    return {name: term.xreplace(where) for name, term in symbolic_terms.items()}
