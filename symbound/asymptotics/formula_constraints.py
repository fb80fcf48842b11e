"""The constraints on the parameters of a formula, from the derivations that produced it."""

from collections.abc import Hashable, Iterator

import sympy as sp

from symbound.algebra.formula_origins import find_origins
from symbound.algebra.parameter_constraints import (
    CovarianceConstraint,
    MomentSequence,
    ParameterConstraints,
)
from symbound.algebra.substitution import CompoundNode
from symbound.laws.moment_law import Moments


class FormulaModel(CompoundNode):
    """A model that has nothing but `constraints`."""

    def __init__(self, *constraints: Hashable) -> None:
        self.arguments = constraints

    @property
    def constraints(self) -> tuple[Hashable, ...]:
        return self.arguments


def infer_model(formula: sp.Expr) -> FormulaModel:
    """The constraints that all derivations of `formula` share, and those of any moments in it."""
    shared: set[Hashable] = set()
    names = {"mu" for symbol in formula.free_symbols if symbol.name.startswith("mu_")}
    for alternatives in find_origins(formula):
        stated = [set(_list_constraints(constraints)) for constraints in alternatives]
        shared |= set.intersection(*stated)
        names |= {c.name for group in stated for c in group if isinstance(c, MomentSequence)}
    for name in names - {c.name for c in shared if isinstance(c, MomentSequence)}:
        (sequence,) = Moments(name=name).constraints
        if not formula.free_symbols.isdisjoint(sequence.central):
            shared.add(sequence)
    return FormulaModel(*sorted(shared, key=str))


def _list_constraints(constraints: ParameterConstraints) -> Iterator[Hashable]:
    yield from constraints.ranges
    yield from map(CovarianceConstraint, constraints.covariances)
    for central in constraints.moments:
        name = str(central[-1]).rpartition("_")[0]
        yield MomentSequence(name, sp.S.Zero, central, name)
