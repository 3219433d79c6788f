"""The default model: scale-bar inversion, corrected by a network trained on simulated pictures."""

from thermojax.reconstruction.restorer.model import Restorer
from thermojax.reconstruction.restorer.training import fit

__all__ = ["Restorer", "fit"]
