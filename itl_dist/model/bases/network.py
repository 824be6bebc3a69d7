"""Features that a small neural network has learned; `itl_dist.compute.network` has its form."""

from typing import Annotated, ClassVar

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.compute.network import forward, table_positions
from itl_dist.model.bases.base import DenseWhitening


@record("network_inputs")
class NetworkInputs:
    """Where the values of the chosen ``fields`` lie in the network's table.

    The k-th field has the rows from ``starts[k]`` to ``starts[k + 1]``, each for one of the
    increasing ``knots``, and last one for what is missing. A category's knots are its codes.
    A number beyond its knots is read as the nearest, so the network never extrapolates.
    """

    fields: Annotated[Array, "network_field"]
    starts: Annotated[Array, "network_field_boundary"]
    knots: Annotated[Array, "network_knot"]

    def __call__(self, X: Array) -> Array:
        """Positions (n, fields) for encoded rows."""
        return table_positions(np.ascontiguousarray(X), self.fields, self.starts, self.knots)


@record("network_basis")
class NetworkBasis:
    """Φ(x) is the first ``size`` outputs of the network's last layer."""

    sparse: ClassVar[bool] = False
    inputs: NetworkInputs
    widths: Array
    parameters: Annotated[Array, "network_parameter"]
    size: int

    def features(self, X: Array, dtype: str) -> Array:
        outputs = forward(self.parameters, self.widths, self.inputs(X))
        return np.ascontiguousarray(outputs[:, : self.size], dtype)

    def whitening(self, X: Array, dtype: str) -> DenseWhitening:
        return DenseWhitening.of(self.features(X, dtype))
