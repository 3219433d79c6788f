"""Voids of finite size in a wall: conduction in three dimensions, or about an axis."""

from thermojax.conduction.volume.disc import DiscSolution, solve_disc
from thermojax.conduction.volume.solver import VolumeSolution, solve_volume
from thermojax.conduction.volume.void import Void

__all__ = ["DiscSolution", "Void", "VolumeSolution", "solve_disc", "solve_volume"]
