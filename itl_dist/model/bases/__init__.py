"""Finite feature maps: Φ(x) for inputs, and Ψ(θ) for levels."""
