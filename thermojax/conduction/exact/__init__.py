"""The exact solution of linear problems, by the Laplace transform."""

from thermojax.conduction.exact.solver import Exact

__all__ = ["Exact"]
