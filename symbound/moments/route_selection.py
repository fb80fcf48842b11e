"""The choice between exact formulas and the numeric route, for a sum of averages at numbers.

An exact formula has a term for each combination of atoms, mixture components and terms of the
kernel, over a common denominator. The numeric route is taken where that would be long.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from math import prod
from typing import Any, NamedTuple

import sympy as sp

from symbound.algebra.black_box import BlackBoxCall
from symbound.algebra.kernel import Kernel, flatten_tree
from symbound.algebra.kernel_factorization import group_by_variables
from symbound.algebra.polynomial_ring import Ring
from symbound.algebra.scalar_contractions import ScalarContraction
from symbound.algebra.substitution import CompoundNode
from symbound.expectation.expectation_engine import list_independent_factors
from symbound.laws.law import Law
from symbound.moments.kernel_average import KernelAverage, collect_samples
from symbound.moments.mean_tables import JUMP_FUNCTIONS, split_components
from symbound.moments.variable_elimination import get_support

# Exact formulas are kept up to this many terms in a second moment, or rational table entries.
MAX_EXACT_TERM_COUNT, MAX_EXACT_TABLE_SIZE = 30, 1000
# FLINT multiplies matrices of balls this much faster than a formula is evaluated.
MULTIPLICATIONS_PER_ENTRY = 500

_RATIONAL_FUNCTIONS = *JUMP_FUNCTIONS, sp.Abs, sp.Max, sp.Min


class _FactorGroup(NamedTuple):
    """The factors of a kernel that depend on one set of independent draws."""

    term_count: int
    # The number of atoms or of mixture components of each draw.
    sizes: list[int]
    is_table: bool
    has_rational_values: bool

    def count_combinations(self, copy_count: int) -> int:
        """The terms in the mean of a chain of copies, each sharing one draw with the next."""
        shared_size = max(self.sizes)
        return (self.term_count * prod(self.sizes) // shared_size) ** copy_count * shared_size


def is_numeric_route_needed(averages: Sequence[KernelAverage]) -> bool:
    is_sampled = any(sample.law.is_sample_only for sample in collect_samples(averages))
    if is_sampled or any(average.kernel.expr.has(BlackBoxCall) for average in averages):
        return False
    return any(
        prod(group.sizes) > MAX_EXACT_TABLE_SIZE
        if group.is_table and group.has_rational_values
        else max(group.count_combinations(2), prod(group.sizes) * max(group.sizes))
        > MAX_EXACT_TERM_COUNT
        for group in _group_factors(averages)
    )


def estimate_entry_count(averages: Sequence[KernelAverage], copy_count: int) -> int:
    """The cost of one mean of `copy_count` copies on the numeric route, in evaluated formulas."""
    return max(
        (
            prod(group.sizes) * max(group.sizes) // MULTIPLICATIONS_PER_ENTRY
            if group.is_table
            else group.count_combinations(copy_count)
            for group in _group_factors(averages)
        ),
        default=0,
    )


def _group_factors(averages: Sequence[KernelAverage]) -> Iterator[_FactorGroup]:
    for _, kernel, samples in averages:
        independent_factors = [
            *list_independent_factors(v, s.law)
            for v, s in zip(kernel.variables, samples, strict=True)
        ]
        variables = flatten_tree(kernel.variables)
        for positions, factors in group_by_variables(
            Ring(kernel.expr).generators, variables
        ).items():
            used_variables = {variables[position] for position in positions}
            if laws := [
                law
                for variable, law in independent_factors
                if not used_variables.isdisjoint(flatten_tree(variable))
            ]:
                yield _FactorGroup(
                    sum(not isinstance(f, sp.Symbol | ScalarContraction) for f in factors) or 1,
                    [len(get_support(law) or split_components(law)) for law in laws],
                    all(map(get_support, laws)),
                    all(map(_has_rational_values, factors)),
                )


def _has_rational_values(factor: sp.Expr) -> bool:
    """Whether `factor` maps decimals to decimals."""
    return all(isinstance(f, _RATIONAL_FUNCTIONS) for f in factor.atoms(sp.Function)) and all(
        power.exp.is_Integer and power.exp > 0 for power in factor.atoms(sp.Pow)
    )


def use_numeric_route(value: Any) -> Any:
    """A copy of a statistic, or of one of its arguments, whose laws have numeric moments."""
    if isinstance(value, Law) and not isinstance(value.independent_factors, tuple):
        law = copy(value)
        law.has_numeric_moments = True
        return law
    if isinstance(value, CompoundNode) and not isinstance(value, Kernel):
        return value.with_arguments(*use_numeric_route(value.arguments))
    if isinstance(value, tuple):
        items = map(use_numeric_route, value)
        return tuple(items) if type(value) is tuple else type(value)(*items)
    return value
