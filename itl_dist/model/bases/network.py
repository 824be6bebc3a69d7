"""Features that a small neural network has learned; `itl_dist.compute.network` has its form."""

from typing import Annotated, ClassVar

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.compute.network import forward, table_positions
from itl_dist.model.bases.base import DenseWhitening

MOST_DEVIATIONS = 4


@record("network_numbers")
class NetworkNumbers:
    """Fields that enter the first layer as standardised numbers. A gap is read as the mean."""

    fields: Annotated[Array, "network_number"]
    means: Annotated[Array, "network_number"]
    deviations: Annotated[Array, "network_number"]

    def __call__(self, X: Array) -> Array:
        """The numbers (n, fields) of encoded rows."""
        scores = X.take(self.fields, axis=1)
        scores -= self.means
        scores /= self.deviations
        scores = scores.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS, out=scores).astype(np.float32)
        scores[np.isnan(scores)] = 0
        return scores


@record("network_inputs")
class NetworkInputs:
    """Where the values of the chosen ``fields`` lie in the network's table.

    The k-th field has the rows from ``starts[k]`` to ``starts[k + 1]``, each for one of the
    increasing ``knots``, and last one for what is missing. A category's knots are its codes.
    A number beyond its knots is read as the nearest, so the network never extrapolates.
    A wide table has ``numbers`` too.
    """

    fields: Annotated[Array, "network_field"]
    starts: Annotated[Array, "network_field_boundary"]
    knots: Annotated[Array, "network_knot"]
    numbers: NetworkNumbers | None = None

    def __call__(self, X: Array) -> Array:
        """The positions, and then the numbers, for encoded rows."""
        positions = table_positions(np.ascontiguousarray(X), self.fields, self.starts, self.knots)
        return positions if self.numbers is None else np.hstack([positions, self.numbers(X)])


@record("network_basis")
class NetworkBasis:
    """Φ(x) is the first ``size`` outputs of the network's last layer."""

    sparse: ClassVar[bool] = False
    inputs: NetworkInputs
    widths: Array
    parameters: Annotated[Array, "network_parameter"]
    size: int

    def features(self, X: Array, dtype: str) -> Array:
        outputs = forward(self.parameters, self.widths, self.inputs(X), len(self.inputs.fields))
        return np.ascontiguousarray(outputs[:, : self.size], dtype)

    def whitening(self, X: Array, dtype: str) -> DenseWhitening:
        return DenseWhitening.of(self.features(X, dtype))
