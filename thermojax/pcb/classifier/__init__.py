"""The perceptron that tells from a hot spot's descriptors how its heat spreads."""

from thermojax.pcb.classifier.features import features_of, frame_features
from thermojax.pcb.classifier.model import Classifier, Settings, fit

__all__ = ["Classifier", "Settings", "features_of", "fit", "frame_features"]
