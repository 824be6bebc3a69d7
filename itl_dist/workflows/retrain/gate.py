"""The reasons to reject a candidate, from its solver's summary and from `compare`'s scores."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from itl_dist.workflows.config.policy import Gate

Scores = Mapping[str, Any]

ERRORS = 2.5
"""A shortfall is beyond noise at this many standard errors: 1 equal candidate in 160 fails."""
FEWEST_ROWS = 10
"""With fewer rows than this, a standard error cannot be estimated."""

_FEWEST_NEW_ROWS = 30
_STILL_IMPROVING = 5e-4
_REAL_SKILL = 0.02
_MOST_NOISE = 0.15
_BAD_SHORTFALL = 0.15
_ONE_TARGET = 20
_PERIODS = "recent", "future"


def judge(
    gate: Gate, solver: Scores, scores: Scores, current_scores: Scores | None, timed: bool
) -> list[str]:
    """Why not to promote. ``current_scores`` are those that the current version had at its gate.

    ``timed`` says that there is a time column, so that the newest rows are the ones to get right.
    Scores on those, under ``recent``, then decide on loss and coverage. Scores of a trial fit on
    the periods that follow it, under ``future``, must cover too, but may miss by more.
    """
    reasons = [*_solver(solver), *_shortfalls(gate, scores, current_scores, timed)]
    # Of several targets, some one always does a little worse. Their mean has the usual limit.
    lenient = gate.model_copy(update={"max_loss_increase": _ONE_TARGET * gate.max_loss_increase})
    for name, own in scores.get("targets", {}).items():
        periods = {key: scores.get(key, {}).get("targets", {}).get(name) for key in _PERIODS}
        earlier = (current_scores or {}).get("targets", {}).get(name)
        if own["rows"] >= _FEWEST_NEW_ROWS:
            reasons += [
                f"for {name}, {it}" for it in _shortfalls(lenient, own | periods, earlier, timed)
            ]
    return reasons


def _shortfalls(
    gate: Gate, scores: Scores, current_scores: Scores | None, timed: bool
) -> list[str]:
    reasons = []
    if scores["rows"] < FEWEST_ROWS:
        if current_scores is not None:
            reasons.append(f"only {scores['rows']} rows are unseen by both, too few to compare on")
        return reasons
    new = scores["new"] if _FEWEST_NEW_ROWS <= scores["new"]["rows"] < scores["rows"] else None
    recent = _if_enough(scores.get("recent")) or scores
    future = _if_enough(scores.get("future"))
    reasons += _loss(gate, recent, new, timed)
    reasons += _coverage(gate, recent, future, timed)
    if collapse := list(_skill(gate, scores, new, current_scores or {})):
        return reasons + collapse
    return reasons + list(_constant(future or recent, _when(future)))


def _if_enough(scores: Scores | None) -> Scores | None:
    return scores if scores and scores["rows"] >= _FEWEST_NEW_ROWS else None


def _when(future: Scores | None) -> str:
    return f" on the {future['periods']} periods after a trial fit" if future else ""


def _solver(solver: Scores) -> Iterator[str]:
    stop, values = solver["stop"], solver["objective"][-4:]
    if stop in ("max_iter", "time_budget"):
        gain = (values[0] - values[-1]) / (len(values) - 1) if len(values) > 1 else math.inf
        if gain > _STILL_IMPROVING * abs(values[-1]):
            yield f"the solver reached model.{stop} while it was still improving"
    elif stop != "converged":
        yield f"the solver failed: {stop}"


def _loss(gate: Gate, scores: Scores, new: Scores | None, timed: bool) -> Iterator[str]:
    if "loss_change" not in scores:
        return
    # A model that follows a change in time may rightly fit the past less well.
    followed = timed and new and new["loss_change"] < -ERRORS * new["loss_change_error"]
    for subset, rows in ((None if followed else scores, "rows"), (new, "new rows")):
        if subset and subset["loss_change"] > max(
            gate.max_loss_increase, ERRORS * subset["loss_change_error"]
        ):
            yield (
                f"its loss on {subset['rows']:,} {rows} is {subset['loss_change']:.1%} above the "
                f"current version's (standard error {subset['loss_change_error']:.1%})"
            )
            return


def _coverage(gate: Gate, recent: Scores, future: Scores | None, timed: bool) -> Iterator[str]:
    """The candidate must keep its promise, however far the current version misses."""
    limit = gate.max_coverage_error
    limit = (0.15 if timed else 0.05) if limit is None else limit
    # A forecaster's trial has one origin, so its misses are alike however many rows it has.
    if miss := _miss(recent, limit * (2 if "naive_loss" in recent["candidate"] else 1), ""):
        yield miss
    elif future:
        # A trial fit also misses by a drift that the candidate has since learned. Where the
        # current version misses by as much, holding the candidate would gain nothing.
        drift = future.get("current", {}).get("coverage_error", 0)
        limit = max(2 * limit, drift if gate.max_coverage_error is None else 0)
        if miss := _miss(future, limit, _when(future)):
            yield miss


def _miss(scores: Scores, limit: float, when: str) -> str | None:
    """A level or an interval that misses its share by more than the limit and the noise.

    Periods that differ a lot add to the noise, but cannot excuse any miss, so that part is capped.
    """
    candidate, row_noise = scores["candidate"], ERRORS * 0.5 / scores["effective_rows"] ** 0.5
    allowed = limit + max(row_noise, min(ERRORS * scores.get("coverage_noise", 0), _MOST_NOISE))
    if (error := candidate.get("coverage_error", 0)) > allowed:
        return f"its coverage is off by {error:.3f}{when}, and at most {allowed:.3f} is allowed"
    if "coverage" in candidate:
        # Both ends of an interval may be within the limit, while their misses add up.
        excess = np.subtract(candidate["coverage"], candidate["levels"])
        shortfall = float((np.maximum.accumulate(excess) - excess).max())
        if shortfall > (allowed := max(allowed, _BAD_SHORTFALL + row_noise)):
            return f"an interval's coverage is {shortfall:.3f} short{when}, over {allowed:.3f}"
    return None


def _skill(gate: Gate, scores: Scores, new: Scores | None, current_scores: Scores) -> Iterator[str]:
    """Compare with the skill that the current version had when it was promoted.

    On scrambled targets, a useless candidate has the lower loss, so only this check holds it.
    """
    earlier, error = (
        current_scores.get("candidate", {}).get("skill", 0.0),
        current_scores.get("skill_error", 0.0),
    )
    if earlier > _REAL_SKILL and gate.max_skill_drop < 1:
        floor = (1 - gate.max_skill_drop) * earlier
        # Skill varies more on the new rows, which span little time, so their floor is halved.
        for subset, least, rows in ((scores, floor, "rows"), (new, floor / 2, "new rows")):
            if subset and (skill := subset["candidate"]["skill"]) < min(
                least, earlier - ERRORS * math.hypot(error, subset["skill_error"])
            ):
                yield (
                    f"its skill has collapsed to {skill:.3f} on "
                    f"{subset['rows']:,} {rows}, from the current version's {earlier:.3f}"
                )
                return


def _constant(scores: Scores, when: str) -> Iterator[str]:
    if (skill := scores["candidate"]["skill"]) < -_REAL_SKILL - ERRORS * scores["skill_error"]:
        baseline = (
            "the seasonal naive forecast" if "naive_loss" in scores["candidate"] else "a constant"
        )
        yield f"it is worse than {baseline}{when}: its skill is {skill:.3f}"
