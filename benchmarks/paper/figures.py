"""The paper's figures, drawn again. The numbers behind each are printed too."""

from argparse import Namespace

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import norm
from sklearn.model_selection import train_test_split

from benchmarks import suite
from benchmarks.paper.markdown import header, row
from itl_dist import InfiniteOneClassSVM, InfiniteQuantileRegressor

# The risk's integral over θ, by a rule far finer than any that is fitted.
_NODES, _MASS = np.polynomial.legendre.leggauss(128)
NODES, MASS = (_NODES + 1) / 2, _MASS / 2
LINE = np.linspace(0, 1.5, 300)[:, None]


def toy(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A sine with noise that shrinks from left to right."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1.5, rows)
    return x[:, None], toy_quantile(x, rng.uniform(size=rows))


def toy_quantile(x: np.ndarray, level: np.ndarray) -> np.ndarray:
    """The true quantile of `toy`."""
    return np.sin(2 * np.pi * x) + (0.2 + (1.5 - x) / 1.5) * norm.ppf(level)


def model(**settings: object) -> InfiniteQuantileRegressor:
    """The paper's model with nothing tuned: Gaussian kernels, on Sobol anchors."""
    fixed = {
        "basis": "exact",
        "kernel": "gaussian",
        "metric": "raw",
        "bandwidth": 0.25,
        "level_kernel": "gaussian",
        "level_bandwidth": 0.25,
        "anchors": "sobol",
        "n_anchors": 128,
        "regularization": 1e-3,
        "smoothing": 0.05,
        "target_transform": "none",
        "validation_fraction": 0,
        "tol": 1e-8,
        "max_iter": 5000,
        "n_jobs": 1,
    }
    return InfiniteQuantileRegressor(**fixed | settings)


def risk(fitted: InfiniteQuantileRegressor, X: np.ndarray, y: np.ndarray) -> float:
    """The pinball loss of raw h on some rows, integrated over θ."""
    residual = y[:, None] - fitted.predict_raw(X, NODES)
    return float((residual * (NODES - (residual < 0))).mean(axis=0) @ MASS)


def true_risk(fitted: InfiniteQuantileRegressor) -> float:
    """The same under the distribution of `toy`, in closed form for each x."""
    middle = toy_quantile(LINE, np.array(0.5))
    deviation = toy_quantile(LINE, norm.cdf(1)) - middle
    u = (fitted.predict_raw(LINE, NODES) - middle) / deviation
    return float((deviation * (norm.pdf(u) + u * (norm.cdf(u) - NODES))).mean(axis=0) @ MASS)


def fan(axes: Axes, X: np.ndarray, y: np.ndarray, curves: np.ndarray, title: str) -> None:
    """Curves from blue (low levels) to red (high), over the rows."""
    colors = colormaps["coolwarm"](np.linspace(0, 1, curves.shape[1]))
    for curve, color in zip(curves.T, colors, strict=True):
        axes.plot(LINE, curve, color=color, linewidth=0.7)
    rows, pairs = np.nonzero(np.diff(curves) < 0)
    axes.plot(LINE[rows], curves[rows, pairs], ".", color="limegreen", ms=1.5, label="crossings")
    axes.plot(X, y, "k.", markersize=4)
    axes.legend(markerscale=6, loc="lower right")
    axes.set(title=title, xlabel="x")


def crossing(figure: Figure, args: Namespace) -> None:
    """A hundred raw quantile curves, without and with the crossing penalty."""
    (X, y), levels = toy(40, 0), np.linspace(0.005, 0.995, 100)
    header("Crossing", "λ_nc", "Adjacent pairs that cross", "Mean of the summed falls")
    for axes, penalty in zip(figure.subplots(1, 2, sharey=True), (0, 10), strict=True):
        fitted = model(crossing_penalty=penalty, regularization=1e-4, level_bandwidth=0.15)
        curves = fitted.fit(X, y).predict_raw(LINE, levels)
        falls = np.maximum(-np.diff(curves), 0)
        fan(axes, X, y, curves, f"crossing_penalty={penalty}")
        row(penalty, f"{np.mean(falls > 0):.1%}", f"{falls.sum(axis=1).mean():.4f}")


def smoothing(figure: Figure, args: Namespace) -> None:
    """The effect of κ on M-quantiles, the paper's smoothing, and on the convolved pinball loss."""
    (X, y), fresh = toy(500, 0), toy(20_000, 1)
    kappas = np.geomspace(0.003, 3, 7)
    left, right = figure.subplots(1, 2)
    header("Smoothing", "Loss", *(f"κ = {it:.2g}" for it in kappas))
    for huber, name in [(True, "Huber (M-quantiles)"), (False, "convolved pinball")]:
        fits = [model(huber=huber, smoothing=it, regularization=1e-4).fit(X, y) for it in kappas]
        risks = [true_risk(it) for it in fits]
        left.semilogx(kappas, risks, "o-", label=name)
        shares = [np.mean(fresh[1] <= it.predict_raw(fresh[0], 0.9)) for it in fits]
        right.semilogx(kappas, shares, "o-")
        row(name, *(f"{it:.4f}" for it in risks))
    right.axhline(0.9, color="gray", linestyle="--")
    left.set(xlabel="κ", title="Test risk")
    right.set(xlabel="κ", title="Share of new rows below θ = 0.9")
    left.legend()


def rates(figure: Figure, args: Namespace) -> None:
    """The two terms of the generalisation bound."""
    seeds, (left, right) = range(args.splits or 5), figure.subplots(1, 2)
    counts, sizes = 2 ** np.arange(2, 9), 25 * 2 ** np.arange(7)
    header("Rates", "Quantity", "Values", "Slope on logarithmic axes")

    def draw(axes: Axes, x: np.ndarray, values: np.ndarray, label: str) -> None:
        axes.loglog(x, values, "o-", label=label)
        slope = np.polyfit(np.log(x), np.log(np.abs(values)), 1)[0]
        row(label, " ".join(f"{it:.2g}" for it in values), f"{slope:.2f}")

    X, y = toy(200, 0)
    limit = true_risk(model(anchors="gauss-legendre").fit(X, y))
    for rule, label in [("sobol", "Sobol"), ("monte-carlo", "Monte Carlo")]:
        risks = [
            [true_risk(model(anchors=rule, n_anchors=m, random_state=it).fit(X, y)) for it in seeds]
            for m in counts.tolist()
        ]
        draw(left, counts, np.abs(np.subtract(risks, limit)).mean(axis=1), label)
    left.loglog(counts, 0.07 * np.log(counts) / counts, "--", color="gray", label="∝ log(m) / m")
    left.set(xlabel="anchors m", title="Test risk, less that of the exact integral")

    def gap(rows: int, seed: int) -> float:
        X, y = toy(rows, seed)
        fitted = model(basis="nystrom", n_centers=min(rows, 64), n_anchors=32).fit(X, y)
        return abs(true_risk(fitted) - risk(fitted, X, y))

    gaps = [np.mean([gap(rows, seed) for seed in range(3 * len(seeds))]) for rows in sizes]
    draw(right, sizes, np.array(gaps), "|test - train|")
    right.loglog(sizes, 0.6 / np.sqrt(sizes), "--", color="gray", label="∝ 1 / √n")
    right.set(xlabel="rows n", title="Gap between test and training risk")
    left.legend(loc="upper right")
    right.legend()


def outliers(figure: Figure, args: Namespace) -> None:
    """The share flagged against θ, with the exponentiated χ² kernel on unscaled inputs."""
    levels = np.linspace(0.02, 0.98, 49)
    header("Outlier shares", "Set", "Answers", "Largest miss", "Mean miss")
    for axes, name in zip(figure.subplots(1, 2, sharey=True), ("wilt", "spambase"), strict=True):
        frame, label = suite.read(args.data, "level_set", name)
        normal = (label == suite.catalogue(args.data, "level_set")[name]["normal"]).to_numpy()
        others = np.random.RandomState(0).permutation(np.flatnonzero(~normal))[: normal.sum() // 10]
        X = frame.to_numpy(float)[np.r_[np.flatnonzero(normal), others]]
        train, test = train_test_split(X, test_size=0.5, random_state=0)
        kernel = {"kernel": "chi2", "bandwidth": X.shape[1], "n_jobs": args.threads}
        raw = InfiniteOneClassSVM(
            smoothing=1e-4, validation_fraction=0, tol=1e-6, max_iter=1000, **kernel
        ).fit(train)
        flags = {
            "raw, training rows": raw.predict_raw(train, levels) < 0,
            "raw, test rows": raw.predict_raw(test, levels) < 0,
            "calibrated, test rows": InfiniteOneClassSVM(**kernel).fit(train).predict(test, levels)
            < 0,
        }
        axes.plot([0, 1], [0, 1], "--", color="gray")
        for title, outside in flags.items():
            axes.plot(levels, outside.mean(axis=0), label=title)
            miss = np.abs(outside.mean(axis=0) - levels)
            row(name, title, f"{miss.max():.3f}", f"{miss.mean():.3f}")
        axes.set(xlabel="θ", title=f"Share flagged on {name}")
    axes.legend()


FIGURES = {"crossing": crossing, "smoothing": smoothing, "rates": rates, "outliers": outliers}


def run(args: Namespace) -> None:
    """Write one PNG for each figure."""
    args.images.mkdir(parents=True, exist_ok=True)
    for name, draw in FIGURES.items():
        if not args.sets or name in args.sets:
            figure = Figure(figsize=(9, 3.4), layout="constrained")
            draw(figure, args)
            figure.savefig(args.images / f"paper-{name}.png", dpi=80)
