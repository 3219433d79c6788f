"""Finite volumes for any wall: nonlinear faces, varying h and conductivity that depends on temperature."""

from thermojax.conduction.finite_volume.solver import FiniteVolume

__all__ = ["FiniteVolume"]
