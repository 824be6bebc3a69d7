"""A starting point for a solve that has no earlier solution to start from."""

from dataclasses import replace

from itl_dist.model import Penalty
from itl_dist.training import lbfgs
from itl_dist.training.problem import Objective, Point, Problem
from itl_dist.training.solver import Solver

ITERATIONS = 8


def opening(problem: Problem, penalty: Penalty, solver: Solver, with_held: bool = False) -> Point:
    """The end of a few iterations under a much wider smoothing, with b moved back to suit κ.

    Far from the optimum a barely smoothed loss is linear in almost every row, and gives L-BFGS
    no curvature to work with. This halves the passes that a solve needs.
    """
    wide = replace(penalty, smoothing=max(penalty.smoothing, min(1.0, 64 * penalty.smoothing)))
    point = problem.start(wide)
    objective = Objective(problem, wide, problem.curvature(point, wide), with_held)
    first = state = lbfgs.State.at(objective, objective.pack(point), 0.1)
    for state in lbfgs.iterate(objective, first, 1e-3, min(ITERATIONS, solver.max_iter)):
        solver.monitor.step(state.values[-1])
        if solver.clock.past(1.0):
            break
    solver.passes += state.evaluations
    return problem.start(penalty, objective.unpack(state.x).coordinates)
