"""A simulated rack: workloads and faults, the heat they make, and what a camera and a meter see of it."""

from thermojax.rack.simulation.episode import Episode, simulate_episode

__all__ = ["Episode", "simulate_episode"]
