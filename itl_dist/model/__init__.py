"""What a fitted model is: h(x)(θ) = Φ(x) W Ψ(θ)ᵀ + b(θ), its bases and its task."""
