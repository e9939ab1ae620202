"""Diffusion models for data near a low-dimensional linear subspace."""
