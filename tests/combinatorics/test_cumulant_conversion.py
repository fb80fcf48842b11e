"""Moments and cumulants against the sum over set partitions."""

from math import prod

from hypothesis import given
from hypothesis import strategies as st
from sympy.utilities.iterables import multiset_partitions

from symbound.combinatorics.cumulant_conversion import convert_to_cumulants, convert_to_moments


@given(st.lists(st.integers(-9, 9), max_size=6))
def test_conversions_match_the_sum_over_partitions(cumulants):
    expected = [
        sum(prod(cumulants[len(block) - 1] for block in p) for p in multiset_partitions(order))
        for order in range(1, len(cumulants) + 1)
    ]
    assert convert_to_moments(cumulants) == expected
    assert convert_to_cumulants(expected) == cumulants
