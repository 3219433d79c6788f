"""Simulated temperature fields, and the pictures that cameras make of them."""

from thermojax.reconstruction.scenes.camera import simulate_pair

__all__ = ["simulate_pair"]
