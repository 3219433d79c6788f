"""Estimating numbers of a wall from measured temperatures, with intervals."""

from thermojax.conduction.fitting.diagnosis import Estimate, Finding
from thermojax.conduction.fitting.estimator import Estimation, estimate
from thermojax.conduction.fitting.forward import Measured, linearised
from thermojax.conduction.fitting.parameter import Parameter

__all__ = ["Estimate", "Estimation", "Finding", "Measured", "Parameter", "estimate", "linearised"]
