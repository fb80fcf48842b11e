"""Spectra of graphons, against closed-form eigenvalues."""

import numpy as np
import pytest
import sympy as sp

import symbound as sb

EDGE = [(0, 1)]


@pytest.mark.parametrize(
    ("graphon", "expected"),
    [
        (lambda u, v: sp.Min(u, v), 1 / (np.pi * np.arange(1, 4)) ** 2),
        (lambda u, v: sp.sqrt(u * v), [1 / 18, 0]),
        (lambda u, v: sp.Piecewise((1, u + v < 1), (0, True)), [1 / (2 * np.pi)] * 2),
    ],
)
def test_stated_error_covers_closed_form(graphon, expected):
    eigenvalues = sb.SubgraphCount(EDGE, graphon).at(n=9).spectrum(len(expected))
    assert np.abs(np.abs(eigenvalues) - expected).max() <= eigenvalues.error < 1e-3


def test_additive_kernel_has_zero_spectrum():
    eigenvalues = sb.SubgraphCount(EDGE, lambda u, v: (u + v) / 2).at(n=9).spectrum(2)
    assert eigenvalues.exact and not eigenvalues.any()


@pytest.mark.slow
def test_band_narrower_than_the_grid_is_refused():
    def evaluate_band(u, v):
        return sp.Piecewise((1, abs(u - v) < sp.Rational(1, 1000)), (0, True))

    with pytest.raises(sb.TooLarge, match="no method resolves"):
        sb.SubgraphCount(EDGE, evaluate_band).at(n=9).spectrum(1)
