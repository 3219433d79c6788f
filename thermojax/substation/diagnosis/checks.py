"""The tests that an image must pass, and what they have learnt from normal curves."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from thermojax.substation.diagnosis.bands import Band, Shapes, fit_shapes
from thermojax.substation.diagnosis.evidence import PHASES, PROFILES, SECTIONS, Curve, Evidence
from thermojax.substation.diagnosis.svm import OneClass, feature_of, fit_svm

SVM, BAND, MEAN = "svm", "band", "mean"
_LEEWAYS = np.linspace(0, 20, 41)  # pixels a kelvin


class Check(NamedTuple):
    """Which curves a test looks at, what it measures on them, and what it means to fail it."""

    curves: str
    measure: str
    meaning: str


CHECKS = {
    "profile_band": Check(PROFILES, BAND, "a warm band"),
    "profile_svm": Check(PROFILES, SVM, "an unusual profile"),
    "phase_mean": Check(PHASES, MEAN, "warmer than another phase"),
    "phase_band": Check(PHASES, BAND, "a warm band that another phase lacks"),
    "phase_svm": Check(PHASES, SVM, "a profile unlike another phase's"),
    "section_mean": Check(SECTIONS, MEAN, "warmer than the next section"),
}


class Measured(NamedTuple):
    """One test on one curve. `parts` has the suspect first, and `band` is along that part."""

    test: str
    parts: tuple[int, ...]
    score: float
    band: Band


class Norms(NamedTuple):
    """By the kind of curve.

    On a part that is sunlit from one side, a box a pixel off reads another mean. So a difference of means is
    divided by `hypot(1, leeway * sideways)`, with the leeway that the normal images' boxes were seen to need.
    """

    svms: dict[str, OneClass]
    shapes: dict[str, Shapes]
    leeways: dict[str, float]

    def measure(self, evidence: Evidence, tests: Iterable[str]) -> list[Measured]:
        found = []
        for kind, curves in evidence.curves.items():
            chosen = [test for test in tests if CHECKS[test].curves == kind]
            for curve in curves if chosen else ():
                found += self._of_curve(evidence, curve, kind, chosen)
        return found

    def _of_curve(self, evidence: Evidence, curve: Curve, kind: str, tests: list[str]) -> list[Measured]:
        mean = float(np.nanmean(curve.values))
        doubt = float(np.hypot(1, self.leeways.get(kind, 0) * evidence.sideways(curve)))
        results = {MEAN: (curve.parts, mean / doubt, Band(0.0, mean, 0.0, 1.0))}
        if kind in self.shapes:
            sides = [curve, evidence.opposite(curve)] if kind == PHASES else [curve]
            band, parts = max((self.shapes[kind].band(side.values), side.parts) for side in sides)
            results[BAND] = parts, band.significance, band
            results[SVM] = parts, float(self.svms[kind].distance(feature_of(curve.values))), band
        return [Measured(test, *results[CHECKS[test].measure]) for test in tests]


def fit_norms(images: Sequence[Evidence], tests: Iterable[str], nu: float) -> Norms:
    norms = Norms({}, {}, {})
    for kind in sorted({CHECKS[test].curves for test in tests if CHECKS[test].measure != MEAN}):
        curves = [curve.values for image in images for curve in image.curves[kind]]
        norms.svms[kind] = fit_svm(np.array([feature_of(curve) for curve in curves]), nu)
        norms.shapes[kind] = fit_shapes(curves, signed=kind == PHASES)
    for kind in sorted({CHECKS[test].curves for test in tests if CHECKS[test].measure == MEAN}):
        pairs = [(np.nanmean(c.values), image.sideways(c)) for image in images for c in image.curves[kind]]
        norms.leeways[kind] = _likeliest_leeway(*np.reshape(pairs, (-1, 2)).T)
    return norms


def _likeliest_leeway(means: np.ndarray, sideways: np.ndarray) -> float:
    """For Laplace-distributed differences, which an odd pair sways less than Gaussian ones."""
    if not means.any():
        return 0.0
    doubts = np.hypot(1, _LEEWAYS[:, None] * sideways)
    return float(_LEEWAYS[(np.log(np.abs(means / doubts).mean(1)) + np.log(doubts).mean(1)).argmin()])
