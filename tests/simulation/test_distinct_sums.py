from itertools import permutations

import numpy as np
import pytest
from pytest import approx

from symbound.simulation import pair_matrices
from symbound.simulation.distinct_sums import sum_over_distinct_indices

SHAPES = [
    "a b c",
    "ab bc",
    "ab bc ca",
    "ab bc cd da",
    "ab ba cd b",
    "ab ac ad bc bd cd d",
    "ab ac ad de",
]


@pytest.mark.parametrize("side", [3, 1024])
@pytest.mark.parametrize("shape", SHAPES)
def test_distinct_sums_match_enumeration(shape, side, monkeypatch):
    monkeypatch.setattr(pair_matrices, "BLOCK_SIDE_LENGTH", side)
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(2, 7, 7))
    choices = [shared, shared + shared.mT, shared]
    factors = [
        (choices[k % 3] if len(indices) == 2 else rng.normal(size=(2, 7)), indices)
        for k, indices in enumerate(shape.split())
    ]
    names = sorted(set(shape) - {" "})
    columns = dict(zip(names, np.array(list(permutations(range(7), len(names)))).T, strict=True))
    terms = np.prod(
        [array[:, *(columns[i] for i in indices)] for array, indices in factors], axis=0
    )
    assert sum_over_distinct_indices(factors, dict.fromkeys(names, 7)) == approx(terms.sum(axis=1))
