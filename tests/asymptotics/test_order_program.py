import numpy as np
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from symbound import n
from symbound.asymptotics.order_program import InfeasibleBounds, MonomialBound, OrderProgram

TERMS = sp.symbols("x y z")


def get_trend(size):
    return int(sp.sign(sp.log(size).expand(force=True) / sp.log(n)))


def to_exponents(row):
    return dict(zip(TERMS, map(sp.Integer, row), strict=True))


ROWS = st.tuples(*[st.integers(-2, 2)] * len(TERMS))


@given(st.lists(st.tuples(ROWS, st.integers(-2, 4)), min_size=7, max_size=7), ROWS.map(np.array))
def test_maximum_matches_scipy(constraints, objective):
    left, right = zip(*constraints, strict=True)
    bounds = [
        MonomialBound(to_exponents(a), n ** int(b), 0) for a, b in zip(left, right, strict=True)
    ]
    program = OrderProgram(TERMS, bounds, get_trend)
    if linprog(0 * objective, left, right, bounds=(None, None)).status == 2:
        with pytest.raises(InfeasibleBounds):
            program.maximize_monomial(to_exponents(objective))
        return
    expected = linprog(-objective, left, right, bounds=(None, None))
    size = program.maximize_monomial(to_exponents(objective))
    if expected.success:
        assert float(sp.log(size.subs(n, sp.E))) == pytest.approx(-expected.fun)
    else:
        assert size is sp.oo
