"""The four ways in which heat spreads on a board."""

LOCALIZED, DIFFUSED, ASYMMETRIC, UNIFORM = CLASSES = (
    "localized_hotspot",
    "diffused_anomaly",
    "asymmetric_propagation",
    "uniform_heating",
)
"""The classes of a frame, in the order of their probabilities."""
