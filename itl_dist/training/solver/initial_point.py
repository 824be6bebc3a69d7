"""A starting point for a solve that has no earlier solution to start from."""

from dataclasses import replace

from itl_dist.model.kernel_model import Penalty
from itl_dist.training.solver.problem import Point, Problem
from itl_dist.training.solver.solver import Solver

ITERATIONS = 8


def initial_point(
    problem: Problem, penalty: Penalty, solver: Solver, with_held: bool = False
) -> Point:
    """The end of a few iterations under a much wider smoothing, with b moved back to suit κ.

    Far from the optimum a barely smoothed loss is linear in almost every row, and gives L-BFGS
    no curvature to work with. This halves the passes that a solve needs.
    """
    wide = replace(penalty, smoothing=max(penalty.smoothing, min(1.0, 64 * penalty.smoothing)))
    found = solver.solve(problem, wide, None, 1e-3, with_held, max_iter=ITERATIONS)
    return problem.start(penalty, found.point.coordinates)
