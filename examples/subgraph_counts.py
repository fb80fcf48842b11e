"""Triangles in a sparse two-block graph: from the exact variance to a test on one graph."""

import numpy as np
import sympy as sp

import symbound as sb
from symbound import n

scale, a = sp.symbols("scale a", positive=True)
model = sb.BlockModel([0.25, 0.75], [[0.9 * scale, 0.2 * scale], [0.2 * scale, 0.4 * scale]])
triangles = sb.SubgraphCount([(0, 1), (1, 2), (0, 2)], model)

print(triangles.regularity())
print(triangles.phases({a: (0, 1)}, scale=n**-a))
print(triangles.regime(scale=5 / n).limit)

view = triangles.at(n=200, scale=0.5)
upper = np.triu(np.random.default_rng(0).random((200, 200)) < 0.185, 1)
count = view(upper | upper.T)
print(f"{count} triangles; the model gives more with chance {view.approximation().sf(count):.3f}")
