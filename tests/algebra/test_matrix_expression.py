import numpy as np
import pytest
import sympy as sp
from pytest import approx

import symbound as sb

u, v = sb.Vector("u"), sb.Vector("v")
A, B = sb.SymmetricMatrix("A"), sb.SymmetricMatrix("B")


def test_vector_algebra_agrees_with_numpy():
    def build_formula(u, v, A, B, trace):
        return (2 * u - A @ v) @ (B @ A @ u + v / 4) + u[1] * trace(A @ B @ B @ A)

    rng = np.random.default_rng(0)
    a, b = (m + m.T for m in rng.normal(size=(2, 3, 3)))
    values = {"u": rng.normal(size=3), "v": rng.normal(size=3), "A": a, "B": b}
    exact = build_formula(u, v, A, B, sb.trace)
    assert sb.evaluate(exact, values) == approx(build_formula(**values, trace=np.trace))


def test_equal_products_are_one_term():
    assert u @ A @ B @ v - v @ B @ A @ u == 0
    assert u @ A @ B @ v - u @ B @ A @ v != 0


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: u + sb.Vector("w", 3), "mismatched dimensions"),
        (lambda: u * v, "x @ y"),
        (lambda: u + 1, "cannot add the scalar"),
        (lambda: u**2, "sqnorm"),
        (lambda: sb.Vector("w", 3)[3], "from -3 to 2"),
        (lambda: sb.Vector("w", sqnorm=-1), "negative"),
    ],
)
def test_invalid_operation_raises_with_its_cause(build, message):
    with pytest.raises(sb.SymboundError, match=message):
        build()


def test_sympy_latex_prints_powers_of_contractions():
    m, A = sb.Vector("m"), sb.SymmetricMatrix("A")
    assert sp.latex(sb.sqnorm(m) ** 2) == r"\lVert m \rVert^{4}"
    assert sp.latex((m @ A @ m) ** 3) == r"(m^\top A m)^{3}"
    with pytest.raises(sb.InvalidType, match="a scalar is needed"):
        sp.exp(m)
