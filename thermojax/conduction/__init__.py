"""The physics of a layered wall, and the classical solvers for it."""
