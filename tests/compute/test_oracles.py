"""Each compiled routine against plain NumPy, at sizes on both sides of its unrolled groups."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import make_interp_spline
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import additive_chi2_kernel

from itl_dist.compute import interpolation, products, trees
from itl_dist.compute.fused import TILE, fused_pass
from itl_dist.model import losses
from itl_dist.model.kernels import PROFILES, Kernel
from itl_dist.model.tasks.quantile import pinball

TOLERANCE = {"float32": 2e-5, "float64": 1e-12}
precisions = pytest.mark.parametrize("dtype", TOLERANCE)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_close(found, expected, dtype):
    assert_allclose(
        found, expected, rtol=0, atol=TOLERANCE[dtype] * np.abs(expected).max(initial=1)
    )


def indicators(leaves, size):
    """The dense features of trees that have ``size`` leaves each."""
    return np.eye(size)[leaves.T].reshape(leaves.shape[1], len(leaves) * size)


@precisions
@pytest.mark.parametrize(
    ("count", "rows", "width"), [(0, 3, 8), (3, 0, 8), (4, 1, 8), (11, 70, 24)]
)
def test_gather_and_scatter(rng, dtype, count, rows, width):
    leaves, offsets = rng.integers(0, 5, (count, rows), np.uint16), 5 * np.arange(count)
    table, values = (rng.normal(size=(n, width)).astype(dtype) for n in (5 * count, rows))
    gathered, scattered = values.copy(), table.copy()
    products.gather(leaves, offsets, table, gathered)
    products.scatter(leaves, offsets, values, scattered)
    assert_close(gathered, values + indicators(leaves, 5) @ table, dtype)
    assert_close(scattered, table + indicators(leaves, 5).T @ values, dtype)


@precisions
@pytest.mark.parametrize(
    ("rows", "inner", "width"), [(0, 3, 8), (3, 0, 8), (8, 1, 8), (21, 37, 24)]
)
def test_dense_products(rng, dtype, rows, inner, width):
    shapes = (rows, inner), (inner, width), (rows, width)
    left, right, values = (rng.normal(size=shape).astype(dtype) for shape in shapes)
    forward, backward = values.copy(), right.copy()
    products.multiply(left, right, forward)
    products.multiply_transposed(left, values, backward)
    assert_close(forward, values + left @ right, dtype)
    assert_close(backward, right + left.T @ values, dtype)


def test_a_product_has_the_same_bits_in_any_batch(rng):
    left, right = rng.normal(size=(19, 13)), rng.normal(size=(13, 5))
    whole = products.product(left, right)
    assert_allclose(whole, left @ right, atol=1e-13)
    assert_array_equal(whole, np.vstack([products.product(row[None], right) for row in left]))


@precisions
@pytest.mark.parametrize(
    ("count", "columns", "rows", "rank"),
    [(5, 0, 1, 8), (0, 9, TILE, 8), (6, 11, 2 * TILE + 3, 16), (2, 2, 0, 8)],
)
def test_fused_pass(rng, dtype, count, columns, rows, rank):
    m, kappa = 5, 0.3
    leaves = rng.integers(0, 4, (count, rows), np.uint16)
    dense = rng.normal(size=(rows, columns)).astype(dtype)
    table = np.array([rng.normal(size=rows), rng.random(rows), rng.random(rows)])
    W = rng.normal(0, 0.1, (4 * count + columns, rank)).astype(dtype)
    psi, anchors = rng.normal(size=(2 * m, rank)).astype(dtype), rng.random((2 * m, 3))
    addresses = np.array([losses.address(it, W.dtype) for it in (pinball, losses.crossing)])
    latent = np.full((rows + TILE, rank), np.nan, dtype)
    gradient, pull = np.ones_like(W), np.ones(2 * m)
    features = leaves, 4 * np.arange(count), dense
    total = fused_pass(*features, table, W, psi, anchors, addresses, kappa, latent, gradient, pull)

    phi = np.hstack([indicators(leaves, 4), dense])
    (y, width, weight), (level, mass, bias) = table[:, :, None], anchors.T
    h, slope = np.hsplit(phi @ W @ psi.T + bias, 2)
    u, reach = y - h, np.maximum(width, kappa)
    rounding = np.maximum(reach - np.abs(u), 0) ** 2 / (4 * reach)
    fall = np.where(-slope > kappa, -slope - kappa / 2, np.maximum(-slope, 0) ** 2 / (2 * kappa))
    values = np.hstack([u * (level[:m] - (u < 0)) + rounding, fall])
    derivatives = [np.clip(0.5 - u / (2 * reach), 0, 1) - level[:m], -np.clip(-slope / kappa, 0, 1)]
    gradients = np.hstack(derivatives) * weight * mass
    assert_close(total, (values * weight * mass).sum(), dtype)
    assert_close(gradient, 1 + phi.T @ gradients @ psi, dtype)
    assert_close(pull, 1 + gradients.sum(axis=0), dtype)


@precisions
@pytest.mark.parametrize("name", PROFILES)
def test_kernels(rng, dtype, name):
    points, centers = rng.exponential(size=(23, 5)), rng.exponential(size=(43, 5))
    points[0], points[1], points[2] = centers[0], 0, 1e200
    centers[1, :2] = 0
    kernel = Kernel(name, 0.7)
    r = cdist(np.minimum(points, 1e9), centers) / 0.7
    expected = {
        "gaussian": np.exp(-(r**2) / 2),
        "laplace": np.exp(-r),
        "matern": (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
        "chi2": np.exp(additive_chi2_kernel(np.minimum(points, 1e9), centers) / 0.7),
    }
    found = kernel(points, centers, dtype)
    assert_allclose(found, expected[name], rtol=TOLERANCE[dtype], atol=1e-17)
    assert_array_equal(found, np.vstack([kernel(row[None], centers, dtype) for row in points]))


@pytest.mark.parametrize("count", [2, 3, 17, 130])
@pytest.mark.parametrize("points", [0, 1, 3000])
def test_interpolate(rng, count, points):
    knots = np.sort(np.sinh(rng.normal(0, 3, count)))  # Crowded in the middle.
    values = np.sort(rng.normal(size=count))
    x = np.r_[knots[:points], np.sinh(rng.normal(0, 4, points))]
    expected = make_interp_spline(knots, values, k=1)(x)
    assert_allclose(interpolation.interpolate(knots, values, x), expected, rtol=1e-9, atol=1e-12)


def test_interpolate_at_jumps_and_at_values_that_are_not_finite():
    knots, values = np.array([0.0, 1, 1, 2]), np.array([0.0, 1, 5, 6])
    x = np.array([0.5, 1, np.nan, np.inf, -np.inf, 1e300, 3])
    expected = [0.5, 5, np.nan, np.inf, -np.inf, 1e300, 7]
    assert_array_equal(interpolation.interpolate(knots, values, x), expected)


def test_rounding_at_a_knot_never_reverses_order(rng):
    knots, values = np.sort(rng.normal(size=500)), np.sort(np.sinh(rng.normal(0, 9, 500)))
    x = np.sort(np.r_[knots, np.nextafter(knots, -np.inf), np.nextafter(knots, np.inf)])
    assert (np.diff(interpolation.interpolate(knots, values, x)) >= 0).all()
    assert (np.diff(interpolation.interpolate_rows(knots, values[None], x[None])) >= 0).all()


@pytest.mark.parametrize("count", [2, 9, 49])
def test_interpolate_and_invert_rows(rng, count):
    knots, values = np.sort(rng.normal(size=count)), np.sort(rng.normal(size=(20, count)))
    x, maps = rng.normal(0, 2, (20, 3)), [make_interp_spline(knots, it, k=1) for it in values]
    by_row = interpolation.interpolate_rows(knots, values, x)
    assert_allclose(by_row, [f(at) for f, at in zip(maps, x, strict=True)])
    assert_allclose(interpolation.interpolate_rows(knots, values, x[:1]), [f(x[0]) for f in maps])
    assert_allclose(interpolation.invert_rows(knots, values, by_row[:, 0].copy()), x[:, 0])


def test_a_flat_curve_never_reaches_another_value():
    found = interpolation.invert_rows(np.arange(3.0), np.ones((2, 3)), np.array([0.0, 2.0]))
    assert_array_equal(found, [-np.inf, np.inf])


def test_assign_bins(rng):
    edges = [np.sort(rng.normal(size=count)) for count in (0, 1, 2, 3, 4, 7, 8, 254, 1022, 0)]
    X = np.column_stack([rng.choice(np.r_[it, it + 1e-9, -9, 9, np.nan], 1500) for it in edges])
    starts, missing = np.cumsum([0, *map(len, edges)]), np.arange(len(edges))
    expected = np.array([1 + np.searchsorted(*it) for it in zip(edges, X.T, strict=True)]).T
    found = trees.assign_bins(X, np.concatenate(edges), starts, missing)
    assert_array_equal(found, np.where(np.isnan(X), missing, expected))


def random_tree(rng, splits):
    """Children (splits, 2), made by splitting a random leaf each time."""
    children = np.array([[~0, ~1]])
    for node in range(1, splits):
        leaf = ~rng.integers(node + 1)
        children = np.vstack([np.where(children == leaf, node, children), [leaf, ~(node + 1)]])
    return children


def test_walk(rng):
    bins, masks = rng.integers(0, 16, (1100, 3), np.uint16), rng.integers(0, 256, 20, np.uint8)
    forest = [
        np.c_[rng.integers(0, 3, size), rng.integers(0, 144, size), random_tree(rng, size)]
        for size in (1, 40, 7)
    ]
    bits = np.unpackbits(masks, bitorder="little")

    def leaf(tree, row, node=0):
        column, mask, *children = tree[node]
        child = children[bits[mask + row[column]]]
        return ~child if child < 0 else leaf(tree, row, child)

    found = trees.walk(bins, np.vstack(forest).astype(np.int32), np.array([0, 1, 41, 48]), masks)
    assert_array_equal(found, [[leaf(tree, row) for row in bins] for tree in forest])


@precisions
def test_contrasts(rng, dtype):
    children, steps = random_tree(rng, 12), rng.normal(size=(12, 2)).astype(dtype)
    paths = {0: np.zeros(12)}
    for (node, side), child in np.ndenumerate(children):
        paths[child] = paths[node] + steps[node, side] * np.eye(12)[node]
    matrix = np.array([paths[~leaf] for leaf in range(13)])
    contrasts, values = (rng.normal(size=(n, 16)).astype(dtype) for n in (12, 13))
    spread, collected = np.zeros_like(values), np.zeros_like(contrasts)
    trees.spread_contrasts(children, steps, contrasts, spread)
    trees.collect_contrasts(children, steps, values, collected)
    assert_close(spread, matrix @ contrasts, dtype)
    assert_close(collected, matrix.T @ values, dtype)
