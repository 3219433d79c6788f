"""The paper's method as published: its regions of interest, its normalisation and its CNN-LSTM."""

from thermojax.rack.paper.model import PaperModel, fit
from thermojax.rack.paper.preprocessing import crop, unit_centred
from thermojax.rack.paper.sequences import Sequences
from thermojax.rack.paper.settings import Settings, paper_plan

__all__ = ["PaperModel", "Sequences", "Settings", "crop", "fit", "paper_plan", "unit_centred"]
