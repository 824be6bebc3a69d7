"""The tables and the plot of `benchmarks.accuracy`."""

from pathlib import Path
from typing import Any

from benchmarks.paper.markdown import geometric_mean, header, row
from benchmarks.suite import LEVELS

EFFORTS = ["fast", "normal", "thorough"]
NAMES = {
    **{effort: effort for effort in EFFORTS},
    "lightgbm": "LightGBM",
    "xgboost": "XGBoost",
    "catboost": "CatBoost",
    "forest": "Forest",
}
LARGEST = "flights_3m"

Results = dict[str, dict[str, Any]]


def show(results: Results, picture: Path) -> None:
    """Report the sets on which LightGBM has run."""
    results = {name: it for name, it in results.items() if it.get("lightgbm")}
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
        cells = [
            f"{_ratio(runs, it):.3f}" if runs.get(it) else "stopped" if it in runs else "not run"
            for it in others
        ]
        row(name, f"{runs['lightgbm']['pinball']:.5g}", *cells)
    means = [
        f"{geometric_mean([_ratio(runs, method) for runs in results.values()]):.3f}"
        if all(runs.get(method) for runs in results.values())
        else ""
        for method in others
    ]
    row("Geometric mean", "", *means)


def _costs(results: Results) -> None:
    methods = [it for it in (*EFFORTS, "lightgbm") if all(it in runs for runs in results.values())]
    header("Seconds to fit, and coverage error", "Set", *map(NAMES.get, methods), "Bound")
    for name, runs in results.items():
        cells = (
            f"{runs[it]['fit_seconds']:.1f} s, {runs[it]['coverage_error']:.3f}" for it in methods
        )
        row(name, *cells, f"{runs['lightgbm']['coverage_bound']:.3f}")
    if rest := [runs for name, runs in results.items() if name != LARGEST]:
        totals = [sum(runs[it]["fit_seconds"] for runs in rest) for it in methods]
        row(
            f"Time over LightGBM's, without {LARGEST}",
            *(f"{it / totals[-1]:.2f}" for it in totals),
            "",
        )
    if LARGEST in results:
        _serving(results[LARGEST], methods[:-1])


def _serving(runs: dict[str, Any], efforts: list[str]) -> None:
    theirs = runs["lightgbm"]
    titles = "Fit, in LightGBM levels", "Scoring 99 levels, times as fast as its nine"
    header(LARGEST, "Effort", *titles, "One row, ms", "Model, MB")
    for effort in efforts:
        ours = runs[effort]
        row(
            effort,
            f"{len(LEVELS) * ours['fit_seconds'] / theirs['fit_seconds']:.2f}",
            f"{theirs['predict_seconds'] / ours['seconds_for_99_levels']:.1f}",
            f"{ours['seconds_for_one_row'] * 1e3:.2f}",
            f"{ours['model_bytes'] / 1e6:.1f}",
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
                marks[method] = axes.scatter(*point, 60, f"C{j}", "ooos^Dv"[j])
        axes.set_xlim(0.3, 2000)
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.margins(y=0.15)
    figure.supxlabel("processor seconds to fit")
    figure.supylabel("test pinball loss over LightGBM's")
    figure.legend(marks.values(), map(NAMES.get, marks), loc="outside upper center", ncols=7)
    figure.savefig(picture, dpi=90)
