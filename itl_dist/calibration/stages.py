"""The one route by which output steps are fitted: stage by stage, in the order of the task."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from itl_dist.calibration.evidence import Evidence, HeldOut
from itl_dist.model.fitted import Model
from itl_dist.model.steps.base import Promise, Step
from itl_dist.model.steps.parallel_tails import ParallelTails
from itl_dist.model.tasks import Task

Fitter = Callable[[Model, Evidence], Sequence[Step]]
"""Gives the steps to add to a model that has those of the earlier stages. There may be none."""
HeldOutFitter = Callable[[Model, HeldOut, Evidence], Sequence[Step]]

FITTERS: dict[str, Fitter] = {}
_FOLLOWERS: dict[str, list[str]] = defaultdict(list)


def fitter(stage: str, after: str | None = None) -> Callable[[Fitter], Fitter]:
    """Register the fitter of a stage that tasks name, or that comes ``after`` one they name."""

    def register(function: Fitter) -> Fitter:
        FITTERS[stage] = function
        if after is not None:
            _FOLLOWERS[after].append(stage)
        return function

    return register


def held_out_fitter(stage: str) -> Callable[[HeldOutFitter], Fitter]:
    """Register the fitter of a stage that needs held-out rows, and without them stays as it was."""

    def register(function: HeldOutFitter) -> Fitter:
        def fit(model: Model, evidence: Evidence) -> Sequence[Step]:
            if evidence.held_out is None or not evidence.calibrates:
                return evidence.kept(stage)
            return function(model, evidence.held_out, evidence)

        return fitter(stage)(fit)

    return register


def fit_steps(model: Model, evidence: Evidence, stages: Iterable[str] | None = None) -> Model:
    """The model with new steps in place of all that it has. By default, its task's stages run."""
    model = replace(model, steps=())
    for stage in stages_of(model.task) if stages is None else stages:
        model = model.with_steps(*FITTERS[stage](model, evidence))
        unused = tuple(step for step in evidence.previous if step not in model.steps)
        evidence = replace(evidence, previous=unused)
        if Promise.INPUT_ORDER in model.promises and model.steps[-1].tilts_tails:
            model = model.with_steps(ParallelTails.like(stage, model.curves(evidence.some_inputs)))
    return model


def stages_of(task: Task) -> list[str]:
    """The stages that a task names, each with those that come after it."""
    return _with_followers(task.output_stages)


def _with_followers(stages: Iterable[str]) -> list[str]:
    return [name for stage in stages for name in (stage, *_with_followers(_FOLLOWERS[stage]))]
