"""A one-class SVM, fitted by scikit-learn and kept as arrays."""

from typing import NamedTuple

import numpy as np

from thermojax.substation.diagnosis.profiles import PLACES

_MOST_EXAMPLES = 3000  # fitting takes time as their square


class OneClass(NamedTuple):
    """Its decision is `weights @ exp(-gamma |x - support|²) - offset`, which is negative for an outlier."""

    support: np.ndarray
    weights: np.ndarray
    gamma: float
    offset: float

    def decision(self, features: np.ndarray) -> np.ndarray:
        return np.exp(self._log_kernels(features)) @ self.weights - self.offset

    def distance(self, features: np.ndarray) -> np.ndarray:
        """A soft distance to the support vectors in K rms. It ranks as `decision` does, but has no bound."""
        logs = np.logaddexp.reduce(self._log_kernels(features) + np.log(self.weights), axis=-1)
        return self._kelvin(logs)

    @property
    def boundary(self) -> float:
        """The `distance` at which the decision is zero."""
        return float(self._kelvin(np.log(self.offset)))

    def _kelvin(self, logs: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(np.log(self.weights.sum()) - logs, 0) / self.gamma / self.support.shape[1])

    def _log_kernels(self, features: np.ndarray) -> np.ndarray:
        lengths = (features**2).sum(-1)[..., None] + (self.support**2).sum(-1)
        return -self.gamma * (lengths - 2 * features @ self.support.T)


def fit_svm(features: np.ndarray, nu: float) -> OneClass:
    """With a Gaussian kernel of scikit-learn's default width."""
    from sklearn.svm import OneClassSVM

    features = features[:: -(-len(features) // _MOST_EXAMPLES)]
    gamma = 1 / (features.shape[1] * max(features.var(), 1e-6))
    svm = OneClassSVM(gamma=gamma, nu=nu).fit(features)
    return OneClass(svm.support_vectors_, svm.dual_coef_[0], gamma, float(svm.offset_[0]))


def feature_of(curve: np.ndarray) -> np.ndarray:
    """The paper's 256 values: a curve's known ones, less their mean. They rise, whichever end came first."""
    known = curve[np.isfinite(curve)]
    values = np.interp(PLACES, (np.arange(len(known)) + 0.5) / len(known), known)
    values -= values.mean()
    return values if values @ PLACES >= 0 else values[::-1]
