"""Table 2: sensitivity and specificity of ∞-CSC and of independent fits, in the paper's set-up."""

from argparse import Namespace

import numpy as np
from scipy.spatial.distance import pdist
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.paper.markdown import header, row
from itl_dist import InfiniteCostClassifier

LEVELS = [-0.9, 0.0, 0.9]
# Sensitivity then specificity, at each level.
PUBLISHED = {
    "moons": {
        "∞-CSC": [0.32, 0.99, 0.84, 0.87, 1.00, 0.36],
        "IND": [0.30, 0.99, 0.83, 0.86, 0.99, 0.32],
    },
    "circles": {
        "∞-CSC": [0.15, 1.00, 0.82, 0.84, 1.00, 0.12],
        "IND": [0.00, 1.00, 0.82, 0.84, 1.00, 0.00],
    },
    "iris": {
        "∞-CSC": [0.89, 0.94, 0.94, 0.92, 0.97, 0.90],
        "IND": [0.88, 0.94, 0.94, 0.92, 0.97, 0.87],
    },
    "toy": {
        "∞-CSC": [0.63, 0.96, 0.83, 0.85, 0.95, 0.61],
        "IND": [0.51, 0.98, 0.83, 0.86, 0.97, 0.49],
    },
}


# Each method's published row, and its multiples of the penalty and of k_Θ's bandwidth.
# IND is the same objective with an identity k_Θ, in which a level has 1/20 of the weight.
METHODS = {
    "∞-CSC": ("∞-CSC", 1, 1),
    "∞-CSC, 3 λ, 2 σ_θ": ("∞-CSC", 3, 2),
    "IND": ("IND", 20, 1),
    "libsvm, as IND": ("IND", 20, 1),
    "libsvm, full weight": ("IND", 1, 1),
}


def generate(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Inputs, and labels 0 and 1."""
    if name == "moons":
        return datasets.make_moons(1000, noise=0.4, random_state=13)
    if name == "circles":
        return datasets.make_circles(1000, noise=0.1, random_state=13)
    if name == "toy":
        return datasets.make_classification(
            1000, 20, n_informative=10, n_redundant=4, class_sep=0.5, random_state=13
        )
    X, y = datasets.load_iris(return_X_y=True)
    return X[y > 0], y[y > 0] - 1


def decide(method: str, X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> np.ndarray:
    """Which test rows are flagged at each level."""
    _, stronger, wider = METHODS[method]
    bandwidth, penalty = np.median(pdist(X)), stronger * 1e-3 / (2 * len(X))
    if method.startswith("libsvm"):
        machines = (
            SVC(
                C=1 / (penalty * len(X)),
                gamma=0.5 / bandwidth**2,
                class_weight={0: (1 - level) / 2, 1: (1 + level) / 2},
            )
            for level in LEVELS
        )
        return np.column_stack([machine.fit(X, y).predict(X_test) > 0 for machine in machines])
    model = InfiniteCostClassifier(
        surrogate="hinge",
        smoothing=0.1,
        basis="exact",
        kernel="gaussian",
        metric="raw",
        bandwidth=bandwidth,
        bias_kernel="none",
        regularization=penalty,
        anchors="gauss-legendre",
        n_anchors=20,
        level_kernel="gaussian",
        level_bandwidth=wider * np.quantile(pdist(np.linspace(0, 1, 20)[:, None]), 0.2),
        validation_fraction=0,
        max_iter=2000,
        tol=3e-5,
        n_jobs=1,
    )
    if method == "IND":
        model.set_params(level_kernel="identity", anchors=LEVELS, regularization=penalty / 3)
    return model.fit(X, y).predict_raw(X_test, LEVELS) > 0


def rates(name: str, method: str, splits: int) -> np.ndarray:
    """Sensitivity and specificity at each level, averaged over the splits."""
    X, y = generate(name)
    found = []
    for seed in range(splits):
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=seed)
        scale = StandardScaler().fit(X_train).transform
        flags = decide(method, scale(X_train), y_train, scale(X_test))
        found.append(np.c_[flags[y_test == 1].mean(0), 1 - flags[y_test == 0].mean(0)].ravel())
    return np.mean(found, axis=0)


def run(args: Namespace) -> None:
    """Print each measured mean, with the published one in brackets."""
    columns = [f"{rate} {level:+g}" for level in LEVELS for rate in ("Sens.", "Spec.")]
    header("Table 2", "Set", "Method", *columns, "Largest gap")
    for name, published in PUBLISHED.items():
        if args.sets and name not in args.sets:
            continue
        for method, (source, _, _) in METHODS.items():
            ours, theirs = rates(name, method, args.splits or 50), published[source]
            cells = (f"{a:.2f} ({b:.2f})" for a, b in zip(ours, theirs, strict=True))
            row(name, method, *cells, f"{np.abs(ours - theirs).max():.3f}")
