"""Numbers whose exact formula is too long to write, and which are computed when evaluated."""

from secrets import randbits

import sympy as sp
from flint import arb

from symbound.algebra.normal_form import is_zero
from symbound.numeric.ball_evaluator import enclose_node
from symbound.runtime.cache import cache_results


class DeferredNumber(sp.Expr):
    """A real number that can be enclosed at any precision, and tested for exact cancellation."""

    is_commutative = True
    is_real = True
    # Otherwise SymPy would compute the value whenever it asks for a sign.
    is_number = False

    def compute_ball(self, bits: int) -> arb:
        """An enclosure at FLINT's current precision. Integrals target `bits` correct bits."""
        raise NotImplementedError

    def compute_fingerprint(self) -> sp.Rational:
        """The exact value after `get_fingerprint` is applied to the terms that it is built from."""
        raise NotImplementedError


@enclose_node.register
def _enclose_deferred_number(node: DeferredNumber, bits: int) -> arb:
    return node.compute_ball(bits)


def get_fingerprint(value: sp.Expr) -> sp.Rational:
    """`value`, with a random integer of 96 bits in place of each irrational term."""
    terms = value.as_coefficients_dict().items()
    return sp.Add(*(c if term == 1 else c * _draw_integer(term) for term, c in terms))


@cache_results(maxsize=1 << 18)
def _draw_integer(term: sp.Expr) -> sp.Integer:
    return sp.Integer(randbits(96))


def is_identically_zero(expr: sp.Expr) -> bool:
    """Whether `expr` is proved to vanish, as a function of the terms of its deferred numbers.

    By the Schwartz-Zippel lemma, a nonzero polynomial of degree k in those terms vanishes at their
    fingerprints with a probability of at most k / 2^96.
    """
    fingerprints = {node: node.compute_fingerprint() for node in expr.atoms(DeferredNumber)}
    # The lemma does not hold inside other functions, such as Max, so those stay as they are.
    powers = {power for power in expr.atoms(sp.Pow) if not power.exp.is_Integer}
    unchanged = {node: node for node in powers | expr.atoms(sp.Function, sp.Max, sp.Min)}
    return is_zero(expr.xreplace(fingerprints | unchanged))
