"""Formulas rewritten for floats: powers that stay accurate, and arithmetic in few binary steps."""

from functools import reduce

import sympy as sp
from sympy.codegen.cfunctions import log1p

from symbound.algebra.exact_scalars import get_free_symbols
from symbound.algebra.polynomial_ring import Ring
from symbound.numeric.special_functions import is_small_power


class AddOperation(sp.Basic):
    pass


class SubtractOperation(sp.Basic):
    pass


class MultiplyOperation(sp.Basic):
    pass


class DivideOperation(sp.Basic):
    pass


class SquareRootOperation(sp.Basic):
    pass


def rewrite_powers_with_log1p(expr: sp.Expr) -> sp.Expr:
    """Write (p/q)^e as exp(e log1p((p - q)/q)), which stays accurate for a huge e."""

    def rewrite_power(power: sp.Pow) -> sp.Expr:
        ring = Ring(power.base)
        numerator, denominator = ring.to_fraction(ring(power.base))
        is_at_most_one = (
            ring.to_expanded_expression(denominator - numerator).is_nonnegative
            and ring.to_expanded_expression(numerator).is_nonnegative
        )
        excess = (
            ring.to_factored_expression(denominator - numerator, numerator)
            if is_at_most_one
            else ring.to_factored_expression(numerator - denominator, denominator)
        )
        logarithm = log1p(excess, evaluate=False)
        return sp.exp((-power.exp if is_at_most_one else power.exp) * logarithm, evaluate=False)

    variable_powers = (
        p for p in expr.atoms(sp.Pow) if not p.exp.is_Rational and p.base.free_symbols
    )
    return expr.xreplace({power: rewrite_power(power) for power in variable_powers})


def find_squared_exponentials(expr: sp.Expr) -> dict[sp.Expr, sp.Basic]:
    """exp(2 u) as a square, wherever exp(u) is needed too, as it is in most variances."""
    exponentials = {e.exp.as_coeff_Mul(): e for e in expr.atoms(sp.exp)}
    halves = {e: exponentials.get((c / 2, rest)) for (c, rest), e in exponentials.items()}
    return {e: MultiplyOperation(half, half) for e, half in halves.items() if half is not None}


def to_binary_operations(node: sp.Basic) -> sp.Basic:
    """A sum, product or small power as binary operations. Any other node is unchanged."""
    if node.is_Add:
        added: list[sp.Basic] = []
        subtracted: list[sp.Basic] = []
        for term in sorted(node.args, key=_count_symbols):
            weight, factors = term.as_coeff_mul()
            (subtracted if weight < 0 else added).append(_lower_product([abs(weight), *factors]))
        if not subtracted:
            return reduce(AddOperation, added)
        return SubtractOperation(
            reduce(AddOperation, added or [sp.S.Zero]), reduce(AddOperation, subtracted)
        )
    if node.is_Mul or node.is_Pow and is_small_power(node.exp):
        return _lower_product(list(sp.Mul.make_args(node)))
    return node


def _lower_product(factors: list[sp.Expr]) -> sp.Basic:
    numerator_factors: list[sp.Basic] = []
    denominator_factors: list[sp.Basic] = []
    for factor in sorted(factors, key=_count_symbols):
        if factor.is_Pow and is_small_power(factor.exp):
            (numerator_factors if factor.exp > 0 else denominator_factors).append(
                _lower_power(factor.base, abs(factor.exp))
            )
        elif factor != 1:
            numerator_factors.append(factor)
    numerator = reduce(MultiplyOperation, numerator_factors or [sp.S.One])
    return (
        DivideOperation(numerator, reduce(MultiplyOperation, denominator_factors))
        if denominator_factors
        else numerator
    )


def _lower_power(base: sp.Expr, exponent: sp.Rational) -> sp.Basic:
    if exponent == 1:
        return base
    if exponent == sp.S.Half:
        return SquareRootOperation(base)
    half = sp.S.Half if exponent.q == 2 else exponent // 2
    return MultiplyOperation(_lower_power(base, exponent - half), _lower_power(base, half))


def _count_symbols(expr: sp.Expr) -> int:
    """Operands with few symbols go first: they are smaller arrays, and more often shared."""
    return len(get_free_symbols(expr))
