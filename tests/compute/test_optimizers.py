"""The matrix product and the optimisers' steps, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from itl_dist.compute import optimizers
from itl_dist.compute.matmul import matmul, times


def matrix(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns)).astype(np.float32)


@pytest.mark.parametrize("inner", [1, 64, 150])
def test_a_product_matches_numpy_and_ignores_the_other_rows(inner):
    left, right = matrix(12, inner), matrix(inner, 48, 1)
    found = times(left, right)
    assert_allclose(found, left.astype(float) @ right, atol=1e-4)
    assert_array_equal(times(left[8:], right), found[8:])
    matmul(left.T.copy(), 1, len(left), right, found, True)
    assert_allclose(found, 2 * left.astype(float) @ right, atol=2e-4)


@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
@pytest.mark.parametrize("rows", [16, 32, 96])
def test_orthogonalizing_keeps_the_singular_vectors_and_evens_out_the_values(rows, size):
    u, _, vt = np.linalg.svd(matrix(rows, 32).astype(float), full_matrices=False)
    x = (u * np.geomspace(size, size / 30, len(vt))) @ vt
    middle = u.T @ optimizers.orthogonalized(x.astype(np.float32)) @ vt.T
    assert_allclose(middle, np.diag(np.diag(middle)), atol=2e-3)
    assert 0.6 < np.diag(middle).min() <= np.diag(middle).max() < 1.25


def test_with_no_gradient_muon_only_decays_the_weights():
    values, zeros = matrix(32, 64), np.zeros((32, 64), np.float32)
    optimizers.muon(values, zeros.copy(), 32, zeros[:, 32:].copy(), 0.1, 0.5)
    assert_array_equal(values, matrix(32, 64) * np.repeat([1, 0.5], 32))


def test_muon_steps_against_the_gradient_of_each_half_whatever_its_size():
    values, gradient = np.zeros((64, 32), np.float32), matrix(64, 32)
    gradient[:, 16:] *= 1000
    for start in (0, 16):
        half = gradient[:, start : start + 16].copy()
        optimizers.muon(values, np.zeros_like(values), start, half, 0.01, 1.0)
    for moved, half in zip(np.hsplit(values, 2), np.hsplit(gradient, 2), strict=True):
        u, _, vt = np.linalg.svd(half, full_matrices=False)
        assert np.vdot(-moved, u @ vt) > 0.95 * np.linalg.norm(moved) * np.linalg.norm(u @ vt)
        assert moved.std() == pytest.approx(0.01, rel=0.3)
