"""Anomaly scores of curves: matched filters for warm bands, one-class SVMs, and differences of means.

Normal curves are taken as Gaussian, with a learnt mean and covariance and any offset. A band's amplitude is
then a generalised least-squares estimate, and its significance is that over its standard error. So a gradient
or a warm end that is common among normal parts counts for little, and a rare shape for much.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from thermojax.substation.paper import StoredSVM, fit_svm, svm_features
from thermojax.substation.phases import PHASES, PROFILES, SECTIONS, Evidence, PartCurve
from thermojax.substation.profiles import POSITIONS
from thermojax.substation.strips import fill_gaps, finite_mean

BINS = 64
_BIN_CENTRES = POSITIONS.reshape(BINS, -1).mean(axis=1)
_NOISE = 0.08  # K in each bin, so that no shape is taken as impossible
_OFFSET_VARIANCE = 1e4  # K²
_ROUGHNESS = 3.0  # the weight of a curve's own second differences, which are added to that noise

# Band templates: full widths at half maximum as fractions of the length, with Gaussian and flat tops.
_CENTRES, _WIDTHS, _POWERS = (
    grid.ravel() for grid in np.meshgrid(_BIN_CENTRES, [0.07, 0.1, 0.14, 0.2, 0.28, 0.4], [2, 8])
)
_TEMPLATES = 0.5 ** np.abs(2 * (_BIN_CENTRES[:, None] - _CENTRES) / _WIDTHS) ** _POWERS

SVM, BAND, MEAN = "svm", "band", "mean"
_BOX_TOLERANCES = np.linspace(0, 20, 41)  # pixels/K


class WarmBand(NamedTuple):
    """A band of amplitude `kelvin`, whose half maxima `start` and `end` are fractions of the length."""

    significance: float
    kelvin: float
    start: float
    end: float


class CurveGaussian(NamedTuple):
    """The mean and covariance of normal curves in `BINS` bins, symmetric under reversal."""

    mean: np.ndarray
    covariance: np.ndarray

    def band(self, curve: np.ndarray) -> WarmBand:
        """The warm band that best explains a curve."""
        values = _binned(curve)
        known = np.isfinite(values)
        residual = values[known] - self.mean[known]
        residual -= residual.mean()
        noise = _NOISE**2 + (_ROUGHNESS * np.median(np.abs(np.diff(residual, 2)))) ** 2
        covariance = self.covariance[np.ix_(known, known)] + noise * np.eye(known.sum()) + _OFFSET_VARIANCE
        templates = _TEMPLATES[known]
        filters = np.linalg.inv(covariance) @ templates
        precision = np.maximum((filters * templates).sum(axis=0), 1e-12)
        amplitudes = residual @ filters / precision
        # A band's peak must be visible, or a slope at the edge of a gap would be read as its flank.
        significance = np.where(templates.max(axis=0) > 0.9, amplitudes * np.sqrt(precision), -np.inf)
        best = significance.argmax()
        start, end = np.clip(_CENTRES[best] + np.array([-0.5, 0.5]) * _WIDTHS[best], 0, 1)
        return WarmBand(float(significance[best]), float(amplitudes[best]), float(start), float(end))

    def normal_range(self, curve: np.ndarray, band: WarmBand | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Three standard deviations below and above a normal curve with this one's offset and slope."""
        line = np.vander(_BIN_CENTRES, 2)
        detrend = np.eye(BINS) - line @ np.linalg.pinv(line)
        spread = np.sqrt(np.diag(detrend @ self.covariance @ detrend) + _NOISE**2)
        mean, reach = (np.interp(POSITIONS, _BIN_CENTRES, values) for values in (self.mean, 3 * spread))
        known = np.isfinite(curve)
        if band:
            clear = known & (np.abs(POSITIONS - (band.start + band.end) / 2) > 0.8 * (band.end - band.start))
            known = clear if clear.sum() > known.sum() / 4 else known
        middle = mean + np.polyval(np.polyfit(POSITIONS[known], (curve - mean)[known], 1), POSITIONS)
        return middle - reach, middle + reach


def fit_gaussian(curves: list[np.ndarray], *, signed: bool) -> CurveGaussian:
    """`signed` curves are differences, whose expected value is zero."""
    rows = np.array([fill_gaps(_binned(curve)) for curve in curves])
    rows = np.concatenate([rows, rows[:, ::-1]])
    rows -= rows.mean(axis=1, keepdims=True)
    mean = np.zeros(BINS) if signed else rows.mean(axis=0)
    return CurveGaussian(mean, (rows - mean).T @ (rows - mean) / len(rows))


def assumed_gaussian(slope: float, bow: float, waves: float) -> CurveGaussian:
    """In place of normal curves: the deviations in K of a gradient, of a bow, and of smooth waves."""
    x = _BIN_CENTRES - 0.5
    smooth = waves**2 * np.exp(-(((x[:, None] - x) / 0.2) ** 2) / 2)
    return CurveGaussian(np.zeros(BINS), smooth + sum(np.outer(v, v) for v in (slope * x, 4 * bow * x * x)))


def _binned(curve: np.ndarray) -> np.ndarray:
    return finite_mean(curve.reshape(BINS, -1))


class AnomalyTest(NamedTuple):
    """The kind of curve that a test takes, its statistic, and what it means to fail it."""

    curves: str
    statistic: str
    meaning: str


TESTS = {
    "profile_band": AnomalyTest(PROFILES, BAND, "a warm band"),
    "profile_svm": AnomalyTest(PROFILES, SVM, "an unusual profile"),
    "phase_mean": AnomalyTest(PHASES, MEAN, "warmer than another phase"),
    "phase_band": AnomalyTest(PHASES, BAND, "a warm band that another phase lacks"),
    "phase_svm": AnomalyTest(PHASES, SVM, "a profile unlike another phase's"),
    "section_mean": AnomalyTest(SECTIONS, MEAN, "warmer than the next section"),
}


class AnomalyScore(NamedTuple):
    """One test on one curve. `parts` has the warmer part first, and `band` lies along that part."""

    test: str
    parts: tuple[int, ...]
    score: float
    band: WarmBand


class NormalStatistics(NamedTuple):
    """What was fitted to normal images, for each kind of curve.

    On a part that is sunlit from one side, a box that is a pixel off gives another mean. So a difference of
    means is divided by `hypot(1, tolerance * lateral_gradient)`. `box_tolerances` are in pixels/K.
    """

    svms: dict[str, StoredSVM]
    gaussians: dict[str, CurveGaussian]
    box_tolerances: dict[str, float]

    def score(self, evidence: Evidence, tests: Iterable[str]) -> list[AnomalyScore]:
        found = []
        for kind, curves in evidence.curves.items():
            chosen = [test for test in tests if TESTS[test].curves == kind]
            for curve in curves if chosen else ():
                found += self._of_curve(evidence, curve, kind, chosen)
        return found

    def _of_curve(
        self, evidence: Evidence, curve: PartCurve, kind: str, tests: list[str]
    ) -> list[AnomalyScore]:
        mean = float(np.nanmean(curve.values))
        uncertainty = float(np.hypot(1, self.box_tolerances.get(kind, 0) * evidence.lateral_gradient(curve)))
        results = {MEAN: (curve.parts, mean / uncertainty, WarmBand(0.0, mean, 0.0, 1.0))}
        if kind in self.gaussians:
            sides = [curve, evidence.opposite(curve)] if kind == PHASES else [curve]
            band, parts = max((self.gaussians[kind].band(evidence.levelled(s)), s.parts) for s in sides)
            results[BAND] = parts, band.significance, band
            if kind in self.svms:
                features = svm_features(evidence.levelled(curve))
                results[SVM] = parts, float(self.svms[kind].distance(features)), band
        return [AnomalyScore(test, *results[TESTS[test].statistic]) for test in tests]


def fit_statistics(images: Sequence[Evidence], tests: Iterable[str], nu: float) -> NormalStatistics:
    norms = NormalStatistics({}, {}, {})
    for kind in sorted({TESTS[test].curves for test in tests if TESTS[test].statistic != MEAN}):
        curves = [image.levelled(curve) for image in images for curve in image.curves[kind]]
        norms.svms[kind] = fit_svm(np.array([svm_features(curve) for curve in curves]), nu)
        norms.gaussians[kind] = fit_gaussian(curves, signed=kind == PHASES)
    for kind in sorted({TESTS[test].curves for test in tests if TESTS[test].statistic == MEAN}):
        pairs = [
            (np.nanmean(c.values), image.lateral_gradient(c)) for image in images for c in image.curves[kind]
        ]
        norms.box_tolerances[kind] = _fit_box_tolerance(*np.reshape(pairs, (-1, 2)).T)
    return norms


def _fit_box_tolerance(means: np.ndarray, lateral_gradient: np.ndarray) -> float:
    """Maximum likelihood for Laplace-distributed differences, which is robust to outliers."""
    if not means.any():
        return 0.0
    uncertainties = np.hypot(1, _BOX_TOLERANCES[:, None] * lateral_gradient)
    return float(
        _BOX_TOLERANCES[
            (np.log(np.abs(means / uncertainties).mean(1)) + np.log(uncertainties).mean(1)).argmin()
        ]
    )
