"""Steps that give curves a shape that the kernel smooths over: a floor, or two modes."""

from typing import Annotated

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.compute.interpolation import interpolate
from itl_dist.model.curves import Curves
from itl_dist.model.steps.base import CurveStep, Promise, input_order_if


@record("floor_shift")
class FloorShift(CurveStep):
    """Move each curve along z, so that it leaves a point mass at the right level.

    The mass ends at u = ``floor``. Curves that leave it at ``exits`` move by ``shifts``.
    """

    stage = "shape"

    floor: float
    exits: Annotated[Array, "exit"]
    shifts: Annotated[Array, "exit"]

    @property
    def keeps(self) -> Promise:
        ordered = (np.diff(self.shifts) >= 0).all()
        return Promise.LEVEL_ORDER | Promise.COVERAGE | input_order_if(ordered)

    def __call__(self, curves: Curves) -> Curves:
        shift = np.interp(curves.floor_exit(self.floor), self.exits, self.shifts)
        return Curves(curves.grid, curves.at(curves.grid - shift[:, None]))


@record("shape_map")
class ShapeMap(CurveStep):
    """Move values within each curve's range, so that a gap between two modes stays empty.

    A value's place is 0 at z = -``reach`` and 1 at z = ``reach``. Places go from ``before`` to
    ``after``. The grid gets finer, since a curve crosses a gap in one step of it. That moves the
    levels' coverage, so each then goes to one of the ``positions``, as under a `LevelMap`.
    """

    stage = "shape"
    keeps = Promise.LEVEL_ORDER | Promise.COVERAGE

    reach: float
    before: Annotated[Array, "place"]
    after: Annotated[Array, "place"]
    positions: Annotated[Array | None, "position"] = None

    def __call__(self, curves: Curves) -> Curves:
        grid = np.interp(
            np.arange(4 * len(curves.grid) - 3) / 4, range(len(curves.grid)), curves.grid
        )
        low, width = self.frame(curves, self.reach)
        places = (curves.at(grid) - low) / width
        moved = interpolate(self.before, self.after, places.ravel()).reshape(places.shape)
        curves = Curves(grid, low + width * moved)
        return curves if self.positions is None else Curves(grid, curves.at(self.positions))

    @staticmethod
    def frame(curves: Curves, reach: float) -> tuple[Array, Array]:
        """The value (n, 1) at place 0, and the distance from there to place 1."""
        ends = curves.at(np.array([-reach, reach]))
        return ends[:, :1], np.maximum(np.diff(ends), 1e-12)
