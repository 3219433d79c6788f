"""The paper's classes of equipment part."""

PARTS = ("bushing", "bellows", "grading_ring", "bushing_coupler", "flange", "arc_extinguishing_chamber")
DIAGNOSED = ("bushing", "arc_extinguishing_chamber")  # where voltage-induced heating shows
