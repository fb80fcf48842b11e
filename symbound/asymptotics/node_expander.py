"""The expansion of a formula, node by node."""

import sympy as sp

from symbound.algebra.exact_scalars import n
from symbound.asymptotics import function_expansions
from symbound.asymptotics.asymptotic_expansion import AsymptoticExpansion
from symbound.asymptotics.exponential_factors import UnevaluatedLog
from symbound.asymptotics.exponential_sums import expand_exponential_sum
from symbound.asymptotics.formula_expander import FormulaExpander
from symbound.asymptotics.truncated_series import split_logarithm


class NodeExpander(FormulaExpander):
    def _expand_node(self, expr: sp.Expr) -> AsymptoticExpansion:
        if expr == n:
            return self.build_term(sp.S.One, sp.S.One, self.build_monomial(sp.S.One))
        if expr in self.values:
            return self(self.values[expr])
        if not self.is_varying(expr):
            return self.build_constant(
                expr.replace(UnevaluatedLog, split_logarithm) if expr.has(UnevaluatedLog) else expr
            )
        if expr.is_Add:
            return expand_exponential_sum(self, expr)
        exponentials, other_factors = sp.sift(
            sp.Mul.make_args(expr), self._is_exponential, binary=True
        )
        if exponentials or expr.is_Mul:
            result = self.expand_exponential(self.validate_positive_bases(sp.Mul(*exponentials)))
            for factor in other_factors:
                result *= self(factor)
            return result
        if expr.is_Pow:
            return self(expr.base) ** expr.exp
        return function_expansions.expand_function(self, expr)
