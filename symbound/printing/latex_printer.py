"""One formula on one line, in the field's notation. It needs only amsmath and amssymb."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import mpmath
import numpy as np
import sympy as sp

from symbound.algebra.binding import transliterate_name
from symbound.algebra.exact_scalars import n
from symbound.algebra.kernel import Kernel, flatten_tree
from symbound.algebra.scalar_contractions import ScalarContraction
from symbound.algebra.sympy_compat import ExtensibleLatexPrinter
from symbound.printing.text_escaping import (
    format_latex_text,
    format_name_latex,
    format_quantity_label,
)

MAX_MATRIX_DIMENSION = 10  # of an amsmath matrix
_FLAT_PARENTHESES_PATTERN = re.compile(
    r"\\left\(((?:(?!\\left|\\right|\\frac|\\int|\\sum|\\binom|\\begin).)*)\\right\)"
)


class RawLatexSymbol(sp.Symbol):
    """A symbol whose name is LaTeX that symbound itself wrote."""


class FormulaLatexPrinter(ExtensibleLatexPrinter):
    def __init__(self, names: Mapping[str, str] | None = None) -> None:
        super().__init__({"inv_trig_style": "full", "mat_str": "smallmatrix", "mat_delim": "("})
        self.names = names or {}
        self.format_line = lru_cache(maxsize=None)(self.doprint)

    def doprint(self, thing: Any) -> str:
        text, count = super().doprint(thing), 1
        while count:
            text, count = _FLAT_PARENTHESES_PATTERN.subn(r"(\1)", text)
        return text

    def _print(self, expr: Any, **settings: Any) -> str:
        if isinstance(expr, str | bool | None):
            return format_quantity_label(str(expr)) or format_latex_text(str(expr))
        if isinstance(expr, float | mpmath.mpf):
            return _format_decimal(expr)
        if (
            isinstance(expr, sp.MatrixBase)
            and self.is_top_level
            and max(expr.shape) <= MAX_MATRIX_DIMENSION
        ):
            expr = np.array(expr)  # a matrix that stands alone is set at full size
        if (
            isinstance(expr, np.ndarray)
            and expr.ndim in (1, 2)
            and max(expr.shape) <= MAX_MATRIX_DIMENSION
        ):
            rows = (" & ".join(map(self._print, row)) for row in np.c_[expr].tolist())
            return r"\begin{pmatrix} " + r" \\ ".join(rows) + r" \end{pmatrix}"
        if isinstance(expr, Kernel):
            return rf"{self.format_arguments(expr)} \mapsto {self._print(expr.display_expr)}"
        return super()._print(expr, **settings)

    def emptyPrinter(self, thing: Any) -> str:  # noqa: N802
        return format_latex_text(str(thing))

    def format_arguments(self, kernel: Kernel) -> str:
        return rf"({', '.join(format_name_latex(v.name) for v in flatten_tree(kernel.printed_variables))})"

    def _print_Symbol(self, symbol: sp.Symbol, style: str = "plain") -> str:
        if isinstance(symbol, RawLatexSymbol):
            return symbol.name
        return format_name_latex(self.names.get(transliterate_name(symbol.name), symbol.name))

    _print_Dummy = _print_RandomSymbol = _print_Symbol

    def format_function_name(self, name: str) -> str:
        plain = name.isascii() and name.isalpha()
        return super().format_function_name(name) if plain else format_name_latex(name)

    def _print_NaN(self, expr: sp.Expr) -> str:
        return format_latex_text("undefined")

    def _print_tuple(self, items: Any) -> str:
        return rf"\left({', '.join(map(self._print, items))}\right)"

    _print_Tuple = _print_tuple

    def order_terms(self, expr: sp.Expr) -> list[sp.Expr]:
        """The lowest Hoeffding order first, and a positive term in front."""
        terms = sorted(super().order_terms(expr), key=_build_size_order_key(expr))
        if _build_size_order_key(expr)(terms[0]) == _build_size_order_key(expr)(terms[-1]):
            lead = next((term for term in terms if not term.could_extract_minus_sign()), terms[0])
            terms.insert(0, terms.pop(terms.index(lead)))
        return terms

    def _print_Mul(self, product: sp.Expr) -> str:
        """Small factors make one fraction, in front of the tall ones."""
        if any(factor.is_Number or factor.is_Mul for factor in product.args[1:]):
            return super()._print_Mul(product)
        number, factors = product.as_coeff_mul()
        top: list[sp.Expr] = []
        bottom: list[sp.Expr] = []
        tall: list[sp.Expr] = []
        for factor in sorted(factors, key=_get_factor_sort_key):
            base, exponent = factor.as_base_exp()
            if exponent.is_Rational and exponent < 0 and factor.is_Pow:
                bottom.append(sp.Pow(base, -exponent, evaluate=exponent == -1))
            else:
                (tall if _is_tall(factor) else top).append(factor)
        if n in bottom and not tall and top and top[-1].is_Add and len(top[-1].args) > 3:
            tall.append(top.pop())
        upper = self.format_product(
            [sp.Integer(abs(number.p))] * (abs(number.p) != 1) + top, bool(bottom) or number.q != 1
        )
        lower = self.format_product([sp.Integer(number.q)] * (number.q != 1) + bottom, True)
        front = rf"\frac{{{upper or 1}}}{{{lower}}}" if lower else upper
        return " ".join(filter(None, ["-" * (number.p < 0), front, self.format_product(tall)]))

    def format_product(self, factors: list[sp.Expr], alone: bool = False) -> str:
        text, parts = "", list(map(self._print, factors))
        forms = [
            isinstance(f, ScalarContraction) and r"\top" in p
            for f, p in zip(factors, parts, strict=True)
        ]
        for factor, part, form in zip(factors, parts, forms, strict=True):
            loose = isinstance(factor, sp.Add | sp.Piecewise | sp.Sum | sp.Product | sp.Mod)
            loose |= isinstance(factor, ScalarContraction) and part.startswith((r"\sum", r"\prod"))
            if (loose and not (alone and len(factors) == 1)) or (form and sum(forms) > 1):
                part = rf"\left({part}\right)"
            text += (r" \cdot " if part[0].isdigit() else " ") * bool(text) + part
        return text

    def _print_ExpBase(self, expr: sp.exp, exp: str | None = None) -> str:
        argument = expr.args[0]
        if sp.count_ops(argument) <= 2 and not argument.has(sp.Pow, ScalarContraction):
            return super()._print_ExpBase(expr, exp)
        return self.append_exponent(rf"\exp\left({self._print(argument)}\right)", exp)

    def _print_Pow(self, expr: sp.Pow) -> str:
        if isinstance(expr.base, ScalarContraction) and expr.exp.is_Integer and expr.exp > 0:
            return expr.base._latex(self, str(expr.exp))
        if (
            expr.exp.is_Integer
            and not isinstance(expr.base, sp.Integral)
            or abs(expr.exp) == sp.S.Half
            and not isinstance(expr.base, ScalarContraction)
        ):
            return super()._print_Pow(expr)
        base = self._print(expr.base)
        if (expr.base.is_Symbol and "^" not in base) or (expr.base.is_Integer and expr.base > 0):
            return f"{base}^{{{self._format_inline_exponent(expr.exp)}}}"
        if (
            base.startswith(r"\lVert")
            and base.endswith(r"\rVert^{2}")
            and isinstance(expr.base, ScalarContraction)
        ):
            power = self._format_inline_exponent(2 * expr.exp)
            return base.removesuffix("^{2}") + (f"^{{{power}}}" if power != "1" else "")
        return rf"\left({base}\right)^{{{self._format_inline_exponent(expr.exp)}}}"

    def _format_inline_exponent(self, exponent: sp.Expr) -> str:
        """An exponent, with a slash in place of a stacked fraction."""
        if exponent.is_Add:
            terms = map(self._format_inline_exponent, self.order_terms(exponent))
            return " + ".join(terms).replace("+ -", "-")
        top, bottom = exponent.as_numer_denom()
        if bottom == 1 or not bottom.is_Atom or top.is_Add:
            return self._print(exponent)
        return f"{self._print(top)}/{self._print(bottom)}"


def _format_decimal(value: Any) -> str:
    if not mpmath.isfinite(value):
        return (
            format_latex_text("undefined")
            if mpmath.isnan(value)
            else "-" * bool(value < 0) + r"\infty"
        )
    digits, _, power = (
        f"{value:.6g}" if isinstance(value, float) else mpmath.nstr(value, 6)
    ).partition("e")
    return digits + (rf" \times 10^{{{int(power)}}}" if power else "")


def _is_tall(factor: sp.Expr) -> bool:
    if factor.has(sp.Integral, sp.exp, sp.Piecewise, sp.Sum, sp.binomial):
        return True
    powers = factor.atoms(sp.Pow)
    fractions = any(
        term.as_coeff_Mul()[0].q != 1
        for term in factor.args
        if factor.is_Add and term.as_coeff_Mul()[0].is_Rational
    )
    return fractions or any(p.exp.is_negative or not p.exp.is_Rational for p in powers)


def _get_factor_sort_key(factor: sp.Expr) -> tuple[Any, ...]:
    """Symbols first, so that n (n - 1) (n - 2) reads as it should; long sums and functions last."""
    base, exponent = factor.as_base_exp()
    shift, rest = base.as_coeff_Add()
    kind = 1 if base.is_Symbol or (rest.is_Symbol and exponent.is_Rational) else 2
    kind = 0 if factor.is_number and exponent.is_Rational else kind
    if kind == 2:
        kind += (
            (not isinstance(base, ScalarContraction))
            + factor.is_Add
            + 2 * isinstance(factor, sp.exp | sp.Integral)
        )
    return kind, bool(shift > 0), sp.default_sort_key(rest), abs(shift)


def _build_size_order_key(total: sp.Expr) -> Any:
    """A key that counts the sample sizes below each term's fraction line."""

    def below(term: sp.Expr) -> list[tuple[sp.Expr, int]]:
        pairs = (factor.as_base_exp() for factor in sp.Mul.make_args(term))
        return [(base, -int(k)) for base, k in pairs if k.is_Integer and k < 0]

    bases = {base for term in total.args for base, _ in below(term)}
    sizes = {n} | {base for base in bases if base.is_Symbol and base - 1 in bases}
    return lambda term: sum(k for base, k in below(term) if base.as_coeff_Add()[1] in sizes)
