"""Classifiers for pictures, built on an ImageNet backbone."""

from thermojax.learning.transfer.classifier import ImageClassifier
from thermojax.learning.transfer.fitting import fit_images

__all__ = ["ImageClassifier", "fit_images"]
