"""The model of normal equipment: learning it, its alarm limits, and the diagnosis of an image."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.boxes.labels import Labels
from thermojax.imaging.thermogram import Thermogram
from thermojax.progress import Progress, silent
from thermojax.substation.paper import StoredSVM, phase_profiles
from thermojax.substation.phases import PHASES, PROFILES, SECTIONS, Evidence, compare_parts
from thermojax.substation.profiles import extract_profiles
from thermojax.substation.scores import (
    BAND,
    MEAN,
    SVM,
    TESTS,
    AnomalyScore,
    CurveGaussian,
    NormalStatistics,
    assumed_gaussian,
    fit_statistics,
)
from thermojax.substation.spots import gross_spots
from thermojax.substation.strips import points_of
from thermojax.workflow.result import Record

METHODS = ("default", "paper")
DEFECT, NOT_JUDGED, INCOMPLETE, SOUND = VERDICTS = ("defect", "not judged", "incomplete", "sound")
_LEAST_BAND = 0.4  # K

FALSE_ALARMS = 0.002
_KIND, _VERSION = "thermojax substation normal model", 1
_FOLDS = 5
_NU = 0.05  # affects only the SVMs' scores, since their limits are calibrated separately
# Used where too few normal images set a limit. Those of means are in K: between phases just under the
# faintest defect, and more between sections, which stand in different air. Bands are in standard errors.
_ASSUMED_LIMITS = {"profile_band": 6.0, "phase_mean": 0.9, "phase_band": 6.0, "section_mean": 1.5}
_ASSUMED_BOX_TOLERANCE = 3.0  # pixels/K, for loose boxes

LEAST_IMAGES = 20
_TAIL, _LEAST_TAIL = 0.1, 8  # the fraction, and the least number, of scores that the tail is fitted to
_LEAST_SCALE = 0.1  # of the score where the tail starts; new images would overrun a steeper tail
_GROSS = 2.0  # a score over this many times its limit is a gross outlier


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"method must be {' or '.join(METHODS)}, not {method!r}")


def gather(image: Thermogram | np.ndarray, labels: Labels, method: str = "default") -> Evidence:
    """Extract the axial temperature profiles of an image's parts, and their differences between phases.

    The result is small, so that of thousands of images can be kept. After Energies 2023, 16(24), 8036.

    Args:
        image: A thermogram, or a matrix in °C.
        labels: The oriented boxes of its parts in pixels, with classes from `PARTS`.
        method: "default", or "paper" for one raw centreline profile for each phase, as published.
    """
    check_method(method)
    frame = image if isinstance(image, Thermogram) else Thermogram(image)
    # A pixel beyond the camera's range is kept: it is at least that hot.
    temperature = np.where(np.isfinite(frame.temperature), frame.temperature, np.nan)
    profiles = extract_profiles(temperature, labels)
    if method == "paper":
        return compare_parts(phase_profiles(temperature, profiles), method)
    return replace(compare_parts(profiles, method), spots=gross_spots(frame, profiles))


@dataclass(frozen=True)
class Diagnosis:
    """One image's anomaly scores, with the limits that turn them into a verdict."""

    evidence: Evidence
    scores: list[AnomalyScore]
    limits: dict[str, float]

    def relative_score(self, one: AnomalyScore) -> float:
        """A score divided by its limit. A band, however significant, must also reach a least amplitude."""
        ratio = one.score / self.limits[one.test]
        return min(ratio, one.band.kelvin / _LEAST_BAND) if TESTS[one.test].statistic == BAND else ratio

    @property
    def findings(self) -> list[AnomalyScore]:
        """The failed tests by relative score. The SVMs come last, since they say least about the cause."""
        failed = [one for one in self.scores if self.relative_score(one) > 1]
        # Beside a part that is warm all over but cooled at its ends, a sound one seems to have warm ends.
        cooler = {one.parts[::-1] for one in failed if TESTS[one.test].statistic == MEAN}
        failed = [one for one in failed if one.parts not in cooler]
        return sorted(failed, key=lambda one: (TESTS[one.test].statistic == SVM, -self.relative_score(one)))

    @property
    def defect(self) -> bool:
        return bool(self.findings or self.evidence.spots)

    @property
    def score(self) -> float | None:
        """The highest of all relative scores, which is above 1 for a defect. None if nothing was tested."""
        spots = (spot.score for spot in self.evidence.spots)
        return max((*map(self.relative_score, self.scores), *spots), default=None)

    @property
    def verdict(self) -> str:
        """Only an image whose parts were all seen whole is "sound"."""
        if self.defect:
            return DEFECT
        if not self.scores:
            return NOT_JUDGED
        return INCOMPLETE if any(profile.incomplete_cause for profile in self.evidence.profiles) else SOUND

    def record(self) -> Record:
        """The image's entry in results.json. Parts and phases are numbered from 1."""
        parts = [self._part(index) for index in range(len(self.evidence.profiles))]
        spots = [
            spot._asdict() | {"part": None if spot.part is None else spot.part + 1, "score": spot.score}
            for spot in self.evidence.spots
        ]
        record = {"defect": self.defect, "verdict": self.verdict, "score": self.score}
        return record | {"parts": parts, "hot_spots": spots, "notes": self._notes()}

    def _notes(self) -> list[str]:
        if not self.scores:
            outcome = "only hot spots were sought" if self.defect else NOT_JUDGED
            return [f"{outcome}: no bushing or arc-extinguishing chamber is seen well enough"]
        compared = any(TESTS[one.test].curves == PHASES for one in self.scores)
        if self.evidence.curves[PHASES] and not compared:
            return ["its phases were not compared: the model was learnt from too few images with several"]
        return []

    def _part(self, index: int) -> Record:
        profile = self.evidence.profiles[index]
        findings = [self._finding(one) for one in self.findings if one.parts[0] == index]
        phased = [one.parts for one in self.scores if TESTS[one.test].curves == PHASES]
        return {
            "part": index + 1,
            "class": profile.name,
            "phase": next(n for n, stack in enumerate(self.evidence.stacks, 1) if index in stack),
            "box": profile.box.tolist(),
            "defect": bool(findings) or any(spot.part == index for spot in self.evidence.spots),
            "judged": profile.usable,
            "incomplete": profile.incomplete_cause is not None,
            "cause": profile.incomplete_cause,
            "seen": profile.seen,
            "mean_c": float(np.nanmean(profile.celsius)) if profile.usable else None,
            "compared_with": sorted({n + 1 for pair in phased if index in pair for n in pair} - {index + 1}),
            "findings": findings,
        }

    def _finding(self, one: AnomalyScore) -> Record:
        box, (_, kelvin, start, end) = self.evidence.profiles[one.parts[0]].box, one.band
        x, y = points_of(box, np.array([(start + end - 1) / 2 * box[2]]), np.zeros(1))[0, 0].tolist()
        return {
            "test": one.test,
            "score": self.relative_score(one),
            "against": one.parts[1] + 1 if len(one.parts) > 1 else None,
            "departure_k": kelvin,
            "all_over": TESTS[one.test].statistic == MEAN,
            "start": start,
            "end": end,
            "position": {"x": x, "y": y},
        }


def urgency(image: Record) -> tuple[int, float]:
    """A sort key for images' records: the worse verdict, and then the higher score, is greater."""
    return -VERDICTS.index(image["verdict"]), image["score"] or 0.0


@dataclass(frozen=True)
class NormalModel:
    """A one-class model of normal parts, which diagnoses new images.

    Attributes:
        method: "default" or "paper".
        norms: The SVMs, means and covariances that were fitted to the normal curves.
        limits: Each test's alarm limit: in standard errors for a band, and otherwise in K.
        about: The numbers of images and of held-out alarms, and the false-alarm rate that was asked for.
    """

    method: str
    norms: NormalStatistics
    limits: dict[str, float]
    about: dict[str, Any]

    @classmethod
    def assumed(cls) -> Self:
        """A model from no normal images, with fixed limits for bands and between phases and sections."""
        gaussians = {PROFILES: assumed_gaussian(1.0, 0.4, 0.15), PHASES: assumed_gaussian(0.5, 0.2, 0.15)}
        norms = NormalStatistics({}, gaussians, dict.fromkeys((PHASES, SECTIONS), _ASSUMED_BOX_TOLERANCE))
        about: Record = {
            "images": 0,
            "with_phases": 0,
            "false_alarms": None,
            "held_out_alarms": 0,
            "least_normal": {},
        }
        return cls("default", norms, dict(_ASSUMED_LIMITS), about)

    def diagnose(self, image: Thermogram | np.ndarray, labels: Labels) -> Diagnosis:
        """Test an image for voltage-induced heating.

        Args:
            image: A thermogram, or a matrix in °C.
            labels: The oriented boxes of its parts, in pixels.
        """
        return self.classify(gather(image, labels, self.method))

    def classify(self, evidence: Evidence) -> Diagnosis:
        """As `diagnose`, from what `gather` returned."""
        return Diagnosis(evidence, self.norms.score(evidence, self.limits), self.limits)

    def record(self) -> Record:
        """The model's entry in results.json."""
        return {"method": self.method, **self.about, "limits": self.limits}

    def save(self, path: PathLike) -> None:
        """Write the model as versioned HDF5."""
        from thermojax.files import hdf5

        with hdf5.create(path, _KIND, _VERSION) as file:
            file.attrs["method"] = self.method
            file["about"] = json.dumps(self.about)
            file.create_group("limits").attrs.update(self.limits)
            file.create_group("leeways").attrs.update(self.norms.box_tolerances)
            for kind, gaussian in self.norms.gaussians.items():
                file.create_group(kind).update(gaussian._asdict())
            for kind, svm in self.norms.svms.items():
                file[kind].update(svm._asdict())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read what `save` or `learn_files` wrote."""
        from thermojax.files import hdf5

        with hdf5.open_checked(path, _KIND, _VERSION) as file:
            try:
                limits = {test: float(limit) for test, limit in file["limits"].attrs.items()}
                norms = NormalStatistics({}, {}, dict(file["leeways"].attrs))
                kinds = {PROFILES} | {TESTS[t].curves for t in limits if TESTS[t].statistic != MEAN}
                for kind in sorted(kinds):  # in one order in every process, so that hosts agree on the job
                    if any(TESTS[test][:2] == (kind, SVM) for test in limits):
                        norms.svms[kind] = StoredSVM(*(file[kind][name][()] for name in StoredSVM._fields))
                    norms.gaussians[kind] = CurveGaussian(
                        *(file[kind][name][()] for name in CurveGaussian._fields)
                    )
                return cls(file.attrs["method"], norms, limits, json.loads(file["about"][()]))
            except (KeyError, OSError, ValueError) as error:
                raise InputError(f"{path}: the model is damaged ({error})") from error


def check_rate(false_alarms: float) -> None:
    if not 1e-5 <= false_alarms <= 0.1:
        raise InputError(
            f"the false-alarm rate must be from 0.001% to 10%, such as 0.2% or 0.002, not {false_alarms:g}"
        )


def learn_normal(
    images: Sequence[Evidence],
    *,
    false_alarms: float = FALSE_ALARMS,
    names: Sequence[str] | None = None,
    progress: Progress = silent,
) -> NormalModel:
    """Fit a model to normal images, with alarm limits for a stated false-alarm rate.

    The limits come from five-fold cross-validation. Folds are runs of consecutive images, since neighbours
    are often near-duplicates. The one-class SVMs are those of Energies 2023, 16(24), 8036, section 4.2.

    Args:
        images: What `gather` returned for each normal image. At least 20 are needed.
        false_alarms: The fraction of normal images that may fail any test, from 1e-5 to 0.1.
        names: The images' names, by which outliers are reported.
        progress: Is told what is being done, and the finished fraction.
    """
    check_rate(false_alarms)
    names = [f"image {n}" for n in range(len(images))] if names is None else names
    usable = [(name, image) for name, image in zip(names, images, strict=True) if image.curves[PROFILES]]
    if len(usable) < LEAST_IMAGES:
        raise InputError(
            f"too few normal images: {len(usable)} of {len(images)} show a bushing or arc-extinguishing "
            f"chamber that is visible enough, and at least {LEAST_IMAGES} are needed"
        )
    names, images = zip(*usable, strict=True)
    if len({image.method for image in images}) > 1:
        raise InputError("the images' evidence was gathered by different methods")
    paper = images[0].method == "paper"
    counts = {test: sum(bool(image.curves[c.curves]) for image in images) for test, c in TESTS.items()}
    tests = [t for t, c in TESTS.items() if counts[t] >= LEAST_IMAGES and (c.statistic == SVM or not paper)]
    nu = false_alarms if paper else _NU
    scores = _held_out_scores(images, tests, nu, paper, progress)
    norms = fit_statistics(images, tests, nu)
    limits = np.ones(len(tests)) if paper else limits_for(scores, false_alarms)
    worst = np.nanmax(scores / limits, axis=1)
    limits = limits * [norms.svms[TESTS[test].curves].boundary for test in tests] if paper else limits
    about = {
        "images": len(images),
        "with_phases": sum(bool(image.curves[PHASES]) for image in images),
        "false_alarms": false_alarms,
        "held_out_alarms": int((worst > 1).sum()),
        "least_normal": {names[n]: float(worst[n]) for n in np.argsort(-worst)[:5]},
    }
    by_test = dict(zip(tests, limits.tolist(), strict=True))
    for test in () if paper else ("phase_mean", "section_mean"):
        if test not in by_test:
            norms.box_tolerances[TESTS[test].curves] = _ASSUMED_BOX_TOLERANCE
            seen = [one.score for image in images for one in norms.score(image, [test])]
            by_test[test] = max(_ASSUMED_LIMITS[test], 1.5 * max(seen, default=0))
    return NormalModel(images[0].method, norms, by_test, about)


def _held_out_scores(
    images: Sequence[Evidence], tests: list[str], nu: float, paper: bool, progress: Progress
) -> np.ndarray:
    """`[image, test]`, the highest over an image's curves. The paper's are relative to the SVM's boundary."""
    # The folds are stratified, so that each has images with phases to learn from.
    folds, phased = np.zeros(len(images), int), np.array([bool(image.curves[PHASES]) for image in images])
    for group in (phased, ~phased):
        folds[group] = np.linspace(0, _FOLDS, group.sum(), endpoint=False).astype(int)
    scores = np.full((len(images), len(tests)), np.nan)
    for fold in range(_FOLDS):
        progress("Scoring held-out images", fold / _FOLDS)
        norms = fit_statistics([images[n] for n in np.flatnonzero(folds != fold).tolist()], tests, nu)
        for n in np.flatnonzero(folds == fold).tolist():
            for test, _, score, _ in norms.score(images[n], tests):
                unit = norms.svms[TESTS[test].curves].boundary if paper else 1.0
                scores[n, tests.index(test)] = np.fmax(scores[n, tests.index(test)], score / unit)
    return scores


def limits_for(scores: np.ndarray, rate: float) -> np.ndarray:
    """A limit for each test of `scores[image, test]`, which is NaN where a test does not apply.

    The rate is divided equally among the tests (Bonferroni). Limits are then raised until at most that
    fraction of these images fails any test. One gross outlier may fail regardless: it is likelier a defect or
    a wrong box than normal, and passing it would pass every lesser defect.
    """
    each = rate / scores.shape[1]
    rough = np.array([_tail_limit(one, each, _robust_mean) for one in scores.T])
    gross = scores > _GROSS * rough
    limits = np.array([_tail_limit(one, each, np.mean) for one in np.where(gross, np.nan, scores).T])
    failing = max(math.floor(rate * (len(scores) + 1) - 1 + 1e-9), int(gross.any()))
    passing = np.argsort(np.nanmax(scores / limits, axis=1))[: len(scores) - failing]
    return np.maximum(limits, np.nan_to_num(scores[passing]).max(axis=0))


def _tail_limit(scores: np.ndarray, rate: float, mean: Callable[[np.ndarray], float]) -> float:
    """The score that is exceeded with probability `rate`, from an exponential fit to the highest scores.

    The tail's scale is raised by one standard error, so fewer images give a more conservative limit.
    """
    ordered = np.sort(scores[np.isfinite(scores)])[::-1]
    count = max(round(_TAIL * len(ordered)), _LEAST_TAIL)
    start, fraction = max(ordered[count], 1e-6), (count + 1) / (len(ordered) + 1)
    scale = max(mean(ordered[:count] - start) * (1 + 1 / math.sqrt(count)), _LEAST_SCALE * start)
    return float(start + scale * max(math.log(fraction / rate), 0))


def _robust_mean(exponential: np.ndarray) -> float:
    return float(np.median(exponential)) / math.log(2)
