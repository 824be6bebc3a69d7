"""``itl predict``, ``evaluate`` and ``calibrate``. Imports wait, so that help is quick."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option, echo

from itl_dist._util.errors import InputError
from itl_dist.cli import options
from itl_dist.cli.display import notes, progress_bars, results, show_notices, show_scores
from itl_dist.cli.options import Keep, Out, Target, Weight

if TYPE_CHECKING:
    from itl_dist.data.rows import Rows
    from itl_dist.model.fitted import Fitted, Model
    from itl_dist.workflows.config.file import Config
    from itl_dist.workflows.outputs import OutputRequest


def _more(flag: str, text: str, metavar: str | None = None) -> Any:
    return Option(flag, metavar=metavar, help=text, rich_help_panel="Other answers")


@options.reads_data
def predict(
    context: Context,
    model: options.ModelPath,
    data: options.Data,
    levels: Annotated[
        str | None,
        Option(metavar="LIST", help="As in 0.05,0.5,0.95. For quantiles, 0.5 by default."),
    ] = None,
    keep: Keep = None,
    out: Out = None,
    mean: Annotated[bool, _more("--mean", "The mean.")] = False,
    interval: Annotated[
        str | None, _more("--interval", "Central intervals of these coverages.", "LIST")
    ] = None,
    cdf: Annotated[
        str | None, _more("--cdf", "The chances of at most these targets.", "LIST")
    ] = None,
    shortfall: Annotated[
        str | None, _more("--shortfall", "The means beyond these levels.", "LIST")
    ] = None,
    tail: Annotated[str, _more("--tail", "The side of the shortfall.", "upper|lower")] = "upper",
    samples: Annotated[int | None, _more("--samples", "This many random draws.", "N")] = None,
    seed: Annotated[int, _more("--seed", "The seed of the draws.", "N")] = 0,
    probability: Annotated[
        bool, _more("--probability", "That of the positive class, or of each of many.")
    ] = False,
    set_coverage: Annotated[
        float | None, _more("--set", "Which classes are in the set of this coverage.", "SHARE")
    ] = None,
    cost_matrix: Annotated[
        str | None, _more("--cost-matrix", "The cheapest class under this table of costs.", "FILE")
    ] = None,
    score: Annotated[bool, _more("--score", "For level sets: lower is more unusual.")] = False,
) -> None:
    """Write one row for each input row, with one column for each level or other answer.

    Any level can be asked, whatever was asked before.
    Columns are matched by name, and extra ones are ignored.
    With no --out, CSV goes to standard output.

    Example: itl predict model.zarr new.csv --levels 0.05,0.5,0.95 --keep store
    """
    lists = {"--levels": levels, "--interval": interval, "--cdf": cdf, "--shortfall": shortfall}
    asked, coverages, targets, beyond = (parse_numbers(text, flag) for flag, text in lists.items())

    from itl_dist.storage.registry.resolve import load_current
    from itl_dist.workflows.costs import read_cost_matrix
    from itl_dist.workflows.outputs import Predictions

    stored = load_current(model)
    costs = None if cost_matrix is None else read_cost_matrix(cost_matrix, stored.model)
    of_classes = probability, score, set_coverage, costs
    request = Predictions(asked, mean, coverages, targets, beyond, tail, samples, seed, *of_classes)
    write_rows(context.params, stored, request)


@options.reads_data
def evaluate(
    context: Context,
    model: options.ModelPath,
    data: options.Data,
    target: Target = None,
    weight: Weight = None,
    by: options.Segments = None,
    as_json: options.AsJson = False,
    report: Annotated[
        str | None, Option(metavar="FILE.html", help="Also write a page of scores and plots.")
    ] = None,
) -> None:
    """Score a model on rows that have the target.

    Use rows that the fit never saw.
    Skill is the share of the loss that the model saves,
    against the best model that ignores the inputs.
    A forecaster is compared with the seasonal naive forecast and with recent quantiles.

    Example: itl evaluate model.zarr last_week.csv --report report.html
    """
    from itl_dist.data.writers.tables import check_output
    from itl_dist.forecasting.forecaster import as_forecaster
    from itl_dist.storage.registry.resolve import load_current
    from itl_dist.workflows import score
    from itl_dist.workflows.report import write_report

    stored = narrowed(load_current(model), target)
    settings = labelled_config(context.params, stored)
    if by:
        as_forecaster(stored)
    check_output(report, [data, model], (".html", ".htm"))
    with (
        progress_bars() as monitor,
        settings.data.open(monitor, stored) as source,
        settings.open_executor() as executor,
    ):
        roles = score.roles_in(source, stored, monitor, target or (), weight)
        monitor.stage("Scoring")
        if report is None:
            scores = score.evaluate(stored, source, executor, monitor, roles, by or ())
        else:
            scores = write_report(
                stored, source, executor, monitor, report, roles=roles, by=by or ()
            )
    if as_json:
        echo(json.dumps(scores, indent=1))
    else:
        show_scores(scores, results)
    if report is not None:
        notes.print(f"Wrote {report}")


@options.reads_data
def calibrate(
    context: Context,
    model: options.ModelPath,
    data: options.Data,
    out: Annotated[str, Option(metavar="MODEL", help="Where to store it: a path or URL.")],
    by: Annotated[
        str | None, Option(metavar="COL", help="Also calibrate within each group of this input.")
    ] = None,
    target: Target = None,
    weight: Weight = None,
) -> None:
    """Store a model again, calibrated on rows that its fit never saw.

    Example: itl calibrate model.zarr last_week.csv --by region --out calibrated.zarr
    """
    from itl_dist.calibration.fresh import CALIBRATION_ROWS, recalibrate
    from itl_dist.forecasting.forecaster import Forecaster
    from itl_dist.model.joint import JointModel
    from itl_dist.storage.models import check_destination, revision, save_model
    from itl_dist.storage.registry.resolve import load_current

    check_destination(out)
    before, stored = revision(out), load_current(model)
    if isinstance(stored, Forecaster):
        raise InputError("a forecaster is calibrated by its fit alone: fit it again")
    models = {it.summary["target"]: it for it in stored.models}
    for one, rows in samples_by_target(context.params, stored, CALIBRATION_ROWS):
        models[one.summary["target"]], notices = recalibrate(one, rows, by)
        show_notices(notices)
    calibrated: Fitted = models[stored.summary["target"]]
    if isinstance(stored, JointModel):
        calibrated = stored.with_models(list(models.values()))
    save_model(calibrated, out, replaces=before)
    notes.print(f"Saved {out}")


def write_rows(flags: Mapping[str, Any], model: "Fitted", request: "OutputRequest") -> None:
    """Write what is requested for each row of a command's DATA, under its --keep and --out."""
    from itl_dist.data.writers.tables import check_output, write_tables
    from itl_dist.workflows.outputs import check_outputs
    from itl_dist.workflows.score import answer_rows

    settings, kept, out = config_of(flags), flags["keep"] or (), flags["out"]
    check_outputs(model, request, kept)
    check_output(out, [flags["data"], flags["model"]])
    with (
        progress_bars(hidden=out is None and sys.stdout.isatty()) as monitor,
        settings.data.open(monitor, model, kept) as source,
        settings.open_executor() as executor,
    ):
        monitor.stage("Predicting")
        rows = write_tables(answer_rows(model, source, executor, monitor, request, kept), out)
    if out is not None:
        notes.print(f"Wrote {rows:,} rows to {out}")


def narrowed(model: "Fitted", targets: Sequence[str] | None) -> "Fitted":
    """The model, or if a command names one of its several targets, that one's."""
    from itl_dist.model.joint import model_for_target

    if len(model.models) > 1 and targets and len(targets) == 1:
        return model_for_target(model, targets[0])
    return model


def samples_by_target(
    flags: Mapping[str, Any], model: "Fitted", limit: int
) -> Iterator[tuple["Model", "Rows"]]:
    """The model of each target that a command is about, and `read_sample` for it."""
    models = narrowed(model, flags["target"]).models
    names = list(flags["target"] or ()) or [None] * len(models)
    if len(names) != len(models):
        raise InputError(f"the model has {len(models)} targets, and {len(names)} are named")
    for one, name in zip(models, names, strict=True):
        yield one, read_sample({**flags, "target": name and [name]}, one, limit)


def read_sample(
    flags: Mapping[str, Any], model: "Fitted", limit: int, labelled: bool = True
) -> "Rows":
    """At most ``limit`` rows of a command's DATA, with their targets if ``labelled``."""
    from itl_dist.inference.draw import draw_rows
    from itl_dist.inference.predictor import Predictor
    from itl_dist.workflows.score import roles_in

    targets, weight = flags["target"] or () if labelled else (), flags.get("weight")
    settings = labelled_config(flags, model) if labelled else config_of(flags, weight=weight)
    with (
        progress_bars() as monitor,
        settings.data.open(monitor, model) as source,
        settings.open_executor() as executor,
    ):
        roles = roles_in(source, model, monitor, targets, weight, labelled)
        roles = roles if "weight" in flags else replace(roles, weight=None)
        draw = draw_rows(Predictor.of(model), source, roles, executor, limit)
        monitor.notice_all(draw.notices)
    return draw.rows


def parse_levels(text: str | None, flag: str) -> list[float | str] | None:
    """Levels between commas: numbers, or the words mean and probability."""
    if text is None:
        return None
    words = [word.strip() for word in text.split(",")]
    words = [word if word.startswith("probability_") else word.lower() for word in words]
    try:
        return [word if word.startswith(("mean", "probability")) else float(word) for word in words]
    except ValueError:
        raise InputError(f"{flag} takes numbers, mean or probability, not {text!r}") from None


def parse_numbers(text: str | None, flag: str) -> list[float]:
    """Numbers between commas."""
    try:
        return [] if text is None else [float(number) for number in text.split(",")]
    except ValueError:
        raise InputError(f"{flag} takes numbers between commas, not {text!r}") from None


def config_of(flags: Mapping[str, Any], **roles: Any) -> "Config":
    """The config for reading a command's DATA."""
    from itl_dist.workflows.config.file import Config

    data = options.data_section(flags) | roles
    return Config.read(None, data=data, cluster=options.cluster_section(flags))


def labelled_config(flags: Mapping[str, Any], model: "Fitted") -> "Config":
    """`config_of` for rows that have the model's target."""
    from itl_dist.inference.schema import Schema

    trained = Schema.of(model).targets
    if flags["target"] and not trained:
        raise InputError(f"--target does not apply to a {model.task.name} model")
    return config_of(flags, target=list(flags["target"] or trained), weight=flags.get("weight"))
