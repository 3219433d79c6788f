"""The network that tells a device's state and fault from its picture, its power, or both."""

from thermojax.rack.fusion.model import Fusion, Prediction
from thermojax.rack.fusion.training import fit

__all__ = ["Fusion", "Prediction", "fit"]
