"""How a forecast's errors go together, along the horizon and between series."""

import hashlib
from collections.abc import Iterator
from typing import Annotated

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.forecasting.panel import KEY_SEPARATOR


@record("copula")
class Copula:
    """A series' normal scores over the horizon are Σ_c ``factors[c]`` ε_c, with unit variances.

    The first ε is shared by all series, and the last belongs to one series. With several series
    columns, there is one between those for each, which series with the same value in it share.
    """

    factors: Annotated[Array, "shock step shock_step"]

    @property
    def persistence(self) -> float:
        """How many periods of one series' horizon are worth one independent error."""
        return float(np.square(self.factors.sum(axis=1)).sum() / self.factors.shape[1])

    def scores(self, keys: Array, samples: int, seed: int) -> Iterator[Array]:
        """For each key, its scores (horizon, samples), whichever other keys are asked."""
        shared: dict[tuple[int, str], Array] = {}
        for key in keys:
            total = self._shock(len(self.factors) - 1, key, samples, seed)
            for group in enumerate(["", *key.split(KEY_SEPARATOR)][: len(self.factors) - 1]):
                if group not in shared:
                    shared[group] = self._shock(*group, samples, seed)
                total += shared[group]
            yield total

    def _shock(self, number: int, group: str, samples: int, seed: int) -> Array:
        name = int.from_bytes(hashlib.blake2b(group.encode(), digest_size=8).digest())
        rng, factor = np.random.default_rng([seed, number, name]), self.factors[number]
        return np.asarray(
            factor.astype(np.float32) @ rng.standard_normal((len(factor), samples), np.float32)
        )
