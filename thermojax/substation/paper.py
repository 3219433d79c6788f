"""The published method: centreline profiles and one-class SVMs (Energies 2023, 16(24), 8036, section 4.2)."""

from typing import NamedTuple

import numpy as np

from thermojax.substation.phases import find_stacks
from thermojax.substation.profiles import POSITIONS, AxialProfile
from thermojax.substation.strips import axes_of, inside, points_of, sample

_MOST_EXAMPLES = 3000  # the time to fit grows as their square


def phase_profiles(temperature: np.ndarray, sections: list[AxialProfile]) -> list[AxialProfile]:
    """One profile for each phase: the raw centreline, masked outside its bushings and chambers."""
    return [_joined(temperature, [sections[i] for i in stack]) for stack in find_stacks(sections)]


def _joined(temperature: np.ndarray, stack: list[AxialProfile]) -> AxialProfile:
    first, last = stack[0].box, stack[-1].box
    axis, other = axes_of(first)[0], axes_of(last)[0]
    start, end = first[:2] - axis * first[2] / 2, last[:2] + np.sign(other @ axis) * other * last[2] / 2
    dx, dy = end - start
    box = np.array([*(start + end) / 2, np.hypot(dx, dy), first[3], np.arctan2(dy, dx)])
    points = points_of(box, (POSITIONS - 0.5) * box[2], np.zeros(1))[:, 0]
    own = np.any([inside(section.box, points) for section in stack], axis=0)
    celsius = np.where(own, sample(temperature, points), np.nan)
    return AxialProfile(stack[0].name, box, celsius, (stack[0].cut[0], stack[-1].cut[1]))


class StoredSVM(NamedTuple):
    """A fitted one-class SVM as plain arrays.

    Its decision function `weights @ exp(-gamma |x - support|²) - offset` is negative for an outlier.
    """

    support: np.ndarray
    weights: np.ndarray
    gamma: float
    offset: float

    def decision(self, features: np.ndarray) -> np.ndarray:
        return np.exp(self._log_kernels(features)) @ self.weights - self.offset

    def distance(self, features: np.ndarray) -> np.ndarray:
        """A soft-minimum distance to the support vectors, K rms: monotonic in `decision`, but unbounded."""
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


def fit_svm(features: np.ndarray, nu: float) -> StoredSVM:
    """With a Gaussian kernel of scikit-learn's default width."""
    from sklearn.svm import OneClassSVM

    features = features[:: -(-len(features) // _MOST_EXAMPLES)]
    gamma = 1 / (features.shape[1] * max(features.var(), 1e-6))
    svm = OneClassSVM(gamma=gamma, nu=nu).fit(features)
    return StoredSVM(svm.support_vectors_, svm.dual_coef_[0], gamma, float(svm.offset_[0]))


def svm_features(curve: np.ndarray) -> np.ndarray:
    """The paper's 256 features: a curve's finite values minus their mean, ordered so that they rise."""
    known = curve[np.isfinite(curve)]
    values = np.interp(POSITIONS, (np.arange(len(known)) + 0.5) / len(known), known)
    values -= values.mean()
    return values if values @ POSITIONS >= 0 else values[::-1]
