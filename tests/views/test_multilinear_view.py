"""The classical normal limit of a multilinear form is that of its statistic, centred."""

import pytest

import symbound as sb
from symbound.errors import NotApplicable


def test_normal_limit_of_two_sample_form_has_both_linear_components():
    first, second = sb.Sample(sb.Finite([0, 2]), 10), sb.Sample(sb.Finite([1, 3]), 20)
    form = sb.UStatistic(lambda x, y: x * y, first, second).multilinear().at()
    expected = 2**2 / 10 + 1**2 / 20
    for view in (form, form.surrogate):
        assert view.approximation("normal").stats("mv") == pytest.approx((0, expected))


def test_form_of_degenerate_v_statistic_has_no_normal_limit():
    form = sb.VStatistic(lambda x, y: x @ y, sb.Normal(0)).multilinear().at(n=10, d=2)
    with pytest.raises(NotApplicable, match="degenerate"):
        form.approximation("normal")
