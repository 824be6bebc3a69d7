"""Averages of models. With the same Ψ, one is again Φ W Ψᵀ + b, over all the members' features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from itl_dist.model.bases.base import SumBasis
from itl_dist.model.kernel_model import KernelModel


def average(models: Sequence[KernelModel], shares: Sequence[float]) -> KernelModel:
    """The weighted mean of models that have the same anchors, λ and κ."""
    first = models[0]
    if len(models) == 1:
        return first
    terms = [
        (part, k, share * coefficients, weight, level_weight)
        for k, (model, share) in enumerate(zip(models, shares, strict=True))
        for part, coefficients, weight, level_weight in zip(
            model.basis.parts,
            model.basis.by_part(model.coefficients),
            model.penalty.weights,
            model.penalty.level_weights,
            strict=True,
        )
    ]
    terms.sort(key=lambda term: not term[0].sparse)
    parts, members, coefficients, weights, level_weights = zip(*terms, strict=True)
    return replace(
        first,
        basis=SumBasis(parts, first.basis.dtype, members, tuple(shares)),
        penalty=replace(first.penalty, weights=weights, level_weights=level_weights),
        coefficients=np.vstack(coefficients, dtype=first.basis.dtype),
        bias=np.asarray(shares) @ np.array([model.bias for model in models]),
    )


def members_of(model: KernelModel) -> list[KernelModel]:
    """The inverse of `average`, but for b: each member has the average's."""
    basis, penalty = model.basis, model.penalty
    by_part, found = basis.by_part(model.coefficients), []
    for member, share in enumerate(basis.shares):
        places = [k for k, owner in enumerate(basis.members) if owner == member]
        found.append(
            replace(
                model,
                basis=SumBasis(tuple(basis.parts[k] for k in places), basis.dtype),
                coefficients=np.vstack([by_part[k] for k in places]) / share,
                penalty=replace(
                    penalty,
                    weights=tuple(penalty.weights[k] for k in places),
                    level_weights=tuple(penalty.level_weights[k] for k in places),
                ),
            )
        )
    return found or [model]
