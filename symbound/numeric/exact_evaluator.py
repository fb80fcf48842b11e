"""The last evaluator: exact algebra, for zeros, poles and boundaries that balls cannot decide."""

from collections.abc import Mapping

import sympy as sp

from symbound.algebra.definite_integrals import normalize_integrals
from symbound.algebra.substitution import substitute_values
from symbound.errors import Divergent, InvalidValue, NotApplicable, truncate_text
from symbound.numeric.deferred_number import DeferredNumber, is_identically_zero


def resolve_exactly(expr: sp.Expr, point: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
    """`expr` at `point`, with each sum that is provably zero replaced by 0."""
    expr = normalize_integrals(expr)
    # The zero values often determine the result, and points with the same zeros share that work.
    zeros = {symbol: value for symbol, value in point.items() if value == 0}
    if zeros and (reduced := _resolve_node(expr, zeros)) in (0, sp.oo):
        return reduced
    try:
        result = _resolve_node(expr, point)
    except TypeError as error:  # SymPy cannot compare undefined values.
        raise NotApplicable(
            f"a condition of {truncate_text(expr, 80)} is undefined at {dict(point)}"
        ) from error
    if result.has(sp.nan, sp.zoo) or result.is_extended_real is False:
        raise _build_undefined_error(expr, point)
    return result


def _resolve_node(expr: sp.Basic, point: Mapping[sp.Symbol, sp.Expr]) -> sp.Basic:
    if isinstance(expr, sp.Piecewise):
        for value, condition in expr.args:
            if substitute_values(condition, point) is not sp.false:
                decided = substitute_values(condition, point) is sp.true
                return _resolve_node(value, point) if decided else substitute_values(expr, point)
    if isinstance(expr, sp.Integral):
        return normalize_integrals(substitute_values(expr, point))
    if isinstance(expr, DeferredNumber):
        return (
            sp.S.Zero if is_identically_zero(number := substitute_values(expr, point)) else number
        )
    if not (expr.is_Add or expr.is_Mul or expr.is_Pow):
        return substitute_values(expr, point)
    if expr.is_Pow:
        base, exponent = _resolve_node(expr.base, point), substitute_values(expr.exp, point)
        # A root is not negative, so its pole is +oo: a ratio of standard deviations, say.
        if exponent.is_Rational and exponent.q == 2 and base == (sp.zoo if exponent > 0 else 0):
            return sp.oo
        b, e = sp.Dummy(), sp.Dummy()
        return substitute_values(b**e, {b: base, e: exponent})
    result = expr.func(*(_resolve_node(arg, point) for arg in expr.args))
    return sp.S.Zero if result.is_Add and is_identically_zero(result) else result


def _build_undefined_error(expr: sp.Expr, point: Mapping[sp.Symbol, sp.Expr]) -> InvalidValue:
    location = ", ".join(
        f"{s} = {truncate_text(value, 30)}" for s, value in sorted(point.items(), key=str)
    )
    location = f" at {location}" if location else ""
    for piecewise in expr.atoms(sp.Piecewise):
        condition = piecewise.args[0].cond
        if (
            piecewise.args[-1].expr in (sp.nan, sp.oo)
            and substitute_values(condition, point) is sp.false
        ):
            return Divergent(f"the formula holds only where {condition}, which fails{location}")
    return NotApplicable(
        f"the formula is undefined or not real{location}: {truncate_text(expr, 80)}"
    )
