"""The tables and the plot of `benchmarks.accuracy`."""

from pathlib import Path
from typing import Any

from benchmarks.paper.markdown import geometric_mean, header, row
from benchmarks.suite import LEVELS

NAMES = {
    "itl": "itl-dist",
    "lightgbm": "LightGBM",
    "xgboost": "XGBoost",
    "catboost": "CatBoost",
    "forest": "Forest",
}
LARGEST = "flights_3m"

Results = dict[str, dict[str, Any]]


def show(results: Results, picture: Path) -> None:
    """Report the sets on which both itl-dist and LightGBM have run."""
    results = {name: it for name, it in results.items() if it.get("itl") and it.get("lightgbm")}
    if results:
        _losses(results)
        _costs(results)
        _plot(results, picture)


def _ratio(runs: dict[str, Any], method: str) -> float:
    return float(runs[method]["pinball"] / runs["lightgbm"]["pinball"])


def _losses(results: Results) -> None:
    others = [method for method in NAMES if any(method in it for it in results.values())]
    others.remove("lightgbm")
    header("Pinball loss over LightGBM's", "Set", "LightGBM's", *map(NAMES.get, others))
    for name, runs in results.items():
        best = min(_ratio(runs, method) for method in runs if runs[method])
        cells = []
        for method in others:
            if not runs.get(method):
                cells.append("stopped" if method in runs else "not run")
            else:
                ratio = _ratio(runs, method)
                cells.append(f"**{ratio:.3f}**" if ratio == best else f"{ratio:.3f}")
        row(name, f"{runs['lightgbm']['pinball']:.5g}", *cells)
    mean = geometric_mean([_ratio(runs, "itl") for runs in results.values()])
    row("Geometric mean", "", f"{mean:.3f}", *[""] * (len(others) - 1))


def _costs(results: Results) -> None:
    titles = "Coverage error", "LightGBM's", "Bound", "Fit, s", "LightGBM's nine, s", "Ratio"
    header("Coverage and time", "Set", *titles, "Crossing rows")
    for name, runs in results.items():
        ours, theirs = runs["itl"], runs["lightgbm"]
        errors = ours["coverage_error"], theirs["coverage_error"], ours["coverage_bound"]
        seconds = ours["fit_seconds"], theirs["fit_seconds"]
        cells = *(f"{it:.3f}" for it in errors), *(f"{it:.1f}" for it in seconds)
        row(name, *cells, f"{seconds[0] / seconds[1]:.2f}", f"{ours['crossing_share']:.0%}")
    if rest := [runs for name, runs in results.items() if name != LARGEST]:
        totals = [sum(runs[it]["fit_seconds"] for runs in rest) for it in ("itl", "lightgbm")]
        print(f"\nWithout {LARGEST}, the fits take {totals[0] / totals[1]:.2f} of LightGBM's time.")
    if LARGEST in results:
        ours, theirs = results[LARGEST]["itl"], results[LARGEST]["lightgbm"]
        levels = len(LEVELS) * ours["fit_seconds"] / theirs["fit_seconds"]
        scoring = ours["seconds_for_99_levels"], theirs["predict_seconds"]
        print(
            f"On {LARGEST}, the fit takes as long as {levels:.2f} LightGBM levels. Scoring 99 "
            f"levels takes {scoring[0]:.2f} s, against {scoring[1]:.1f} s for LightGBM's nine: "
            f"{scoring[1] / scoring[0]:.0f} times as fast. The model is "
            f"{ours['model_bytes'] / 1e6:.1f} MB."
        )


def _plot(results: Results, picture: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullFormatter

    figure = Figure(figsize=(9, 7), layout="constrained")
    marks = {}
    for k, (name, runs) in enumerate(results.items()):
        axes = figure.add_subplot(-(-len(results) // 3), 3, k + 1, title=name, xscale="log")
        axes.axhline(1, color="0.85", zorder=0)
        for j, method in enumerate(NAMES):
            if runs.get(method):
                point = runs[method]["fit_core_seconds"], _ratio(runs, method)
                marks[method] = axes.scatter(*point, 60, f"C{j}", "os^Dv"[j])
        axes.set_xlim(2, 2000)
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.margins(y=0.15)
    figure.supxlabel("processor seconds to fit")
    figure.supylabel("test pinball loss over LightGBM's")
    figure.legend(marks.values(), map(NAMES.get, marks), loc="outside upper center", ncols=5)
    figure.savefig(picture, dpi=90)
