"""Augmented data in plain NumPy. A transform takes a generator and a batch, and gives a batch."""

from dataclasses import dataclass, replace

import numpy as np

from .reference_laws import Law, unwrap_batch, wrap_batch


def noise(law):
    def add_noise(rng, rows):
        count = rows.size if law.draw(rng, 1).ndim == 1 else len(rows)
        return rows + law.draw(rng, count).reshape(rows.shape)

    return add_noise


def choice(maps):
    def apply_random_map(rng, rows):
        images = np.array([unwrap_batch(f(wrap_batch(rows))) for f in maps])
        return images[rng.integers(len(maps), size=len(rows)), np.arange(len(rows))]

    return apply_random_map


def sign_flip(p, each=False):
    def flip_signs(rng, rows):
        shape = rows.shape if each else (len(rows), 1)[: rows.ndim]
        return np.where(rng.random(shape) < p, -rows, rows)

    return flip_signs


def mask(keep):
    return lambda rng, rows: rows * (rng.random(rows.shape) < keep)


def cyclic_shift():
    def shift_coordinates(rng, rows):
        maps = [lambda x, j=j: np.roll(x.rows, j, axis=1) for j in range(rows.shape[1])]
        return choice(maps)(rng, rows)

    return shift_coordinates


@dataclass
class Augmented:
    law: Law
    transform: object
    k: int
    feature: object = unwrap_batch

    def map(self, feature):
        return replace(self, feature=feature)

    @property
    def average(self):
        def draw_average(rng, size):
            rows = self.law.draw(rng, size)
            copies = (self.feature(wrap_batch(self.transform(rng, rows))) for _ in range(self.k))
            return sum(copies) / self.k

        return Law(draw_average)
