"""The paper's classes of equipment part."""

PARTS = ("bushing", "bellows", "grading_ring", "bushing_coupler", "flange", "arc_extinguishing_chamber")
"""The classes of part that the shipped detector finds."""
DIAGNOSED = ("bushing", "arc_extinguishing_chamber")  # where voltage-induced heating shows
"""The classes of part that the diagnosis judges."""
