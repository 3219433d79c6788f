"""Simulated frames of a dam's face, with the ground truth of its voids."""

from thermojax.dam.commands import simulate_set
from thermojax.dam.simulate.scene import (
    CLEAN,
    FIELD,
    SITE,
    WEATHERED,
    Recipe,
    Scene,
    TrueVoid,
    add_void,
    simulate_scene,
)
from thermojax.dam.simulate.sets import THIN, Survey
from thermojax.dam.simulate.site import Site

__all__ = [
    "CLEAN",
    "FIELD",
    "SITE",
    "THIN",
    "WEATHERED",
    "Recipe",
    "Scene",
    "Site",
    "Survey",
    "TrueVoid",
    "add_void",
    "simulate_scene",
    "simulate_set",
]
