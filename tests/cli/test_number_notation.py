"""A typed number has the value that its author meant, or is refused."""

import contextlib

import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st

import symbound as sb
from symbound.algebra.exact_scalars import to_exact_scalar
from symbound.cli.formula_parser import parse_formulas
from symbound.cli.formula_reader import FormulaReader
from symbound.cli.main import main


def read_value(text):
    (assignment,) = parse_formulas(f"g={text}")
    return FormulaReader(set()).read_node(assignment.operands[1], {})


@pytest.mark.parametrize(
    ("expected", "texts"),
    [
        (sp.Rational(3, 2), ["1½", "1 ½", "1¹⁄₂", "3⁄2", "１.５", "15e−1", "3·½"]),
        (sp.Rational(-11, 4), ["-2¾", "−2.75"]),
        (
            1000,
            ["1'000", "1’000", "1_000", "1 000", "1\u202f000", r"1\,000", "1.e3", "10³", "١٠٠٠"],
        ),
        (sp.Rational("1234567.5"), ["1'234'567.5", "1_234_567.5", "1 234 567.5"]),
        (sp.Rational(1, 500), ["2×10⁻³", "2·10^-3", "0.002_0", r"2\cdot10^{-3}"]),
        (2**sb.n, ["2ⁿ", "2⁽ⁿ⁾"]),
        (sp.sqrt(2), ["√2", "2^½", r"\sqrt2"]),
        ([1, 200], ["[1,200]", "[1, 200]"]),
    ],
)
def test_notations_give_the_value(expected, texts):
    assert [read_value(text) for text in texts] == [expected] * len(texts)


@pytest.mark.parametrize(
    "text",
    [
        *["1,000", "1,5", "1{,}000", "1.000.000", "1'5", "1'0000", "1 00", "1 1/2", "1.5½", "1·5"],
        *["1_", "1_a", "0b11", "1₀", "1②", "Ⅳ", "1e^3", "5%", "√2x", r"1\frac{1}{2}", r"\frac12"],
        *["[1,000]", "[1,500, 2,500]", "[1,5; 2,5]", "[1 200]", "max(2, 1,5)"],
    ],
)
def test_ambiguous_notations_are_refused(text):
    with pytest.raises(sb.InvalidValue, match="cannot read"):
        read_value(text)


@given(st.integers(1000, 10**12), st.sampled_from([*"_'’ ,\u2009\u00a0", r"\,", "{,}"]))
def test_grouped_digits_give_the_value_or_a_message(value, separator):
    with contextlib.suppress(sb.InvalidValue):
        assert read_value(f"{value:,}".replace(",", separator)) == value


def test_grouped_digits_in_kernel_parse_as_number(capsys):
    outputs = []
    for kernel in ("rbf(1_000)", "rbf(1000)"):
        assert main(["analyze", "--u", kernel, "--data", "Normal(0)"]) == 0
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("0<2<1", 0), ("0<1/2<1", 1), ("3>2>1", 1), ("0<1<=1<2", 1), ("(0<2)<3/2", 1), ("-3<-2<0", 1)],
)
def test_chained_comparisons_are_a_conjunction(text, expected):
    assert to_exact_scalar(read_value(text)) == expected
