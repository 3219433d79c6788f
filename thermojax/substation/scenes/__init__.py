"""Simulated thermograms of substation equipment, with the box of every part and the truth about defects."""

from thermojax.substation.scenes.equipment import EQUIPMENT
from thermojax.substation.scenes.simulation import SIZE, Fault, Scene, simulate_scene

__all__ = ["EQUIPMENT", "SIZE", "Fault", "Scene", "simulate_scene"]
