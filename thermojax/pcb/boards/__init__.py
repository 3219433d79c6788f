"""Simulated thermograms of circuit boards, with their hot spots and the cause of each."""

from thermojax.pcb.boards.simulation import SIZES, Board, Heating, simulate_board, simulate_heating
from thermojax.pcb.boards.truth import Spot
from thermojax.pcb.kinds import CLASSES

__all__ = ["CLASSES", "SIZES", "Board", "Heating", "Spot", "simulate_board", "simulate_heating"]
