import pytest
from term_order import is_reordering


@pytest.mark.parametrize(
    ("expected", "actual"),
    [
        ("-1 + sqrt(2)", "sqrt(2) - 1"),
        ("{1: n*(1 - p)/2}", "{1: (-p + 1)*n/2}"),
        ("-a*b + c", "c - b*a"),
    ],
)
def test_reordered_terms_match(expected, actual):
    assert is_reordering(expected, actual)


@pytest.mark.parametrize(
    ("expected", "actual"),
    [
        ("a - b", "b - a"),
        ("a/b", "b/a"),
        ("a**b", "b**a"),
        ("(a @ b)", "(b @ a)"),
        ("(1, 2)", "(2, 1)"),
        ("-0.5", "0.5"),
        ("1", "1.0"),
        ("3 ± 1", "3 ± 2"),
    ],
)
def test_different_formulas_do_not_match(expected, actual):
    assert not is_reordering(expected, actual)
