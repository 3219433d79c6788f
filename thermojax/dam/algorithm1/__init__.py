"""The dam paper's Algorithm 1: a thermal prior gives the verdict, and Otsu's threshold the outline."""

from thermojax.dam.algorithm1.learning import learn
from thermojax.dam.algorithm1.priors import Tuning, prior_at, priors_at
from thermojax.dam.algorithm1.steps import Prior, Segmentation, from_grey, segment

__all__ = ["Prior", "Segmentation", "Tuning", "from_grey", "learn", "prior_at", "priors_at", "segment"]
