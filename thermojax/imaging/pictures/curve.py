"""The temperature at each level of a scale bar, with its uncertainty.

A bar's two limits do not say what lies between them. Each way of drawing one is a Gaussian process for that
curve. Their prior weights come from the kind of picture and its histogram, and the temperatures printed on
the scene update both the weights and the curves.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage, special

from thermojax.imaging.pictures.palettes import Range, Scale, from_level
from thermojax.imaging.pictures.readings import Spot

Maker = Literal["FLIR camera", "FLIR", "other", "unknown", "unread"]
LEVELS = np.linspace(0, 1, 256)
# K. However finely a limit is printed, a camera's colours and its stored temperatures differ by about this.
LIMIT_STD = 0.14
BROAD = 0.05  # of the scene, in the first colour: the sign of a stretched scale, or of one set by hand
_APPROXIMATE = 0.5  # K, between a scale and the readings that its camera marks with ~
_HOT = 0.8  # the level from which colours are those of hot spots
_SKY = 8.0  # K, from the coldest pixel of a sky to its usual temperature
_SPOT_STD = 0.1  # K, between a printed reading and the frame that it is printed on
_MISTAKEN = 0.04  # the probability that a reading is not of the place that it was matched with
_MOST_SPOTS = 5
EXTREMES = "stretched within its limits, which are then the scene's extremes"
PARTIAL = "a rough guide only, since the scene's colours go on past the bar's"
_FORMS = {
    "radiance": "linear in radiance",
    "linear": "linear in °C",
    "equalised": "histogram-equalised",
    "stretched": EXTREMES,
}
_PRIORS: dict[Maker, tuple[float, ...]] = {  # in that order
    "FLIR camera": (0.2, 0, 0.8, 0),
    "FLIR": (0.9, 0, 0.1, 0),  # or its software, which draws the bar as it draws the scene
    "other": (0.11, 0.76, 0.1, 0.03),
    "unknown": (0.58, 0.18, 0.16, 0.08),
    "unread": (0.45, 0.1, 0.3, 0.15),
}


class Fitted(NamedTuple):
    """Constants chosen on real pictures, erring wide. The benchmark refits them without each camera."""

    tail: float = 0.05  # of the scale: how far equalisation puts the hot colours below the line
    spread: float = 1.0  # a factor on the uncertainty of a mildly equalised curve
    drift: float = 0.2  # K, between a FLIR camera's scale and its own readings


class Evidence(NamedTuple):
    """What a camera's picture shows of its curve.

    Attributes:
        limits: The °C printed at the bar's ends.
        step: In K, how coarsely they are printed.
        counts: How many pixels of the scene are at each of `LEVELS`.
        maker: Who drew it. A FLIR camera's own has a spot reading. Without OCR it is "unread".
        spots: The printed temperatures of places in the scene.
        maximum: The highest °C that is printed as a maximum.
        approximate: Whether the camera marks a reading as approximate.
    """

    limits: Range
    step: float
    counts: np.ndarray
    maker: Maker
    spots: Sequence[Spot] = ()
    maximum: float | None = None
    approximate: bool = False


class Curve(NamedTuple):
    """The °C at each of `LEVELS`, its standard deviation in K, and its likeliest form in words."""

    temperatures: np.ndarray
    std: np.ndarray
    form: str

    @property
    def ceiling(self) -> bool:
        """Whether nothing in the scene is hotter than the upper limit."""
        return self.form == EXTREMES

    @property
    def bounded(self) -> bool:
        """Whether the bar's end colours stand for temperatures within `std`, and not for all beyond."""
        return self.form in (EXTREMES, PARTIAL)


class _Hypothesis(NamedTuple):
    """A Gaussian process: `mean` plus the columns of `modes`, each times a standard normal variable."""

    form: str
    weight: float
    mean: np.ndarray
    modes: np.ndarray


def rounding_step(limits: Range) -> float:
    """In K, how coarsely the limits seem to have been printed."""
    return next(
        (10.0**-digits for digits in (0, 1) if np.allclose(np.round(limits, digits), limits, 0, 1e-4)), 0
    )


def known_curve(limits: Range, scale: Scale, limit_std: float = 0) -> Curve:
    """A curve whose form is known, and whose limits have this standard deviation in K."""
    return Curve(from_level(LEVELS, limits, scale), limit_std * np.hypot(LEVELS, 1 - LEVELS), _FORMS[scale])


def infer_curve(evidence: Evidence, fitted: Fitted | None = None) -> Curve:
    """The posterior curve of a camera's picture."""
    limits, span = evidence.limits, evidence.limits[1] - evidence.limits[0]
    spots = [one for one in evidence.spots if 0 < one.level < 0.98 and one.celsius < limits[1]][:_MOST_SPOTS]
    updated = [
        _updated(hypothesis, list(itertools.compress(spots, right)), len(spots), span)
        for hypothesis in _hypotheses(evidence, fitted or Fitted())
        for right in itertools.product([True, False], repeat=len(spots))
    ]
    weights = np.array([one.weight for one in updated])
    weights /= weights.sum()
    means = np.array([one.mean for one in updated])
    # A camera draws one form, so the others widen the interval but do not move the estimate.
    forms = np.array([one.form for one in updated])
    form = max(_FORMS, key=lambda form: weights[forms == form].sum())
    estimate = np.maximum.accumulate(np.average(means, axis=0, weights=weights * (forms == form)))
    if form == "equalised" and not spots:
        # The histogram shows the pace of the crowded colours. Only a reading may lower the sparse hot ones.
        below = (from_level(LEVELS, limits, "radiance") - estimate).clip(0)
        estimate = np.maximum.accumulate(estimate + below * np.minimum(LEVELS / _HOT, 1))
    variances = np.array([(one.modes**2).sum(axis=1) for one in updated])
    std = _interval(means - estimate, np.sqrt(variances), weights) / 1.645
    if evidence.maker == "unread" and evidence.counts[0] > BROAD * evidence.counts.sum():
        std = np.maximum(std, span / 4)  # only the text tells a stretched scale from one that was set by hand
    return Curve(estimate, std, _FORMS[form])


def evenness(counts: np.ndarray) -> float:
    """The fraction of the bar that the scene's colours fill, from their entropy."""
    bins = counts.reshape(32, -1).sum(axis=1) / max(counts.sum(), 1)
    return float(np.exp(special.entr(bins).sum())) / 32


def _hypotheses(evidence: Evidence, fitted: Fitted) -> Iterator[_Hypothesis]:
    limits, step, counts, maker = evidence[:4]
    low, high = limits
    span, ends = high - low, np.c_[1 - LEVELS, LEVELS]
    rounding = 0.45 * step / 1.645  # of the normal that has the same 90% interval
    offset = _APPROXIMATE if evidence.approximate else fitted.drift if maker == "FLIR camera" else LIMIT_STD
    common = np.c_[max(rounding, LIMIT_STD) * ends, np.full(len(LEVELS), offset * (step < 0.5))]
    waves = span * np.sin(np.pi * np.outer(LEVELS, [1, 2, 3])) / [1, 2, 3]
    weights = dict(zip(_FORMS, _PRIORS[maker], strict=True))
    for scale in ("radiance", "linear"):
        mean = from_level(LEVELS, limits, scale)
        # Radiance bends the curve by more or less, with each camera's band of wavelengths.
        band = 0.05 * (mean - from_level(LEVELS, limits, "linear"))
        modes = np.c_[common, band, (0.003 if maker == "FLIR" else 0.01) * waves]
        yield _Hypothesis(scale, weights[scale], mean, modes)

    # Equalisation belongs to an automatic scale, which spreads the scene over the whole bar. If the scene
    # stops short of the top, or much of it is below the bottom, the scale was set by hand and is linear.
    fractions = counts / max(counts.sum(), 1)
    darkest, brightest = np.interp([0.002, 0.9998], fractions.cumsum(), LEVELS)
    clipped = fractions[0]
    automatic = np.interp(brightest, [0.88, 0.96], [0.05, 1]) * np.interp(clipped, [0.06, 0.15], [1, 0.05])
    weight, even = weights["equalised"] * automatic, evenness(counts)
    # A camera limits its gain, or it would show noise. So only a wide scale leaves room for a high cap.
    strong = 0.01 if maker == "FLIR" else np.interp(span, [5, 50], [0.1, 0.8])

    # Plateau equalisation gives more of the bar to common temperatures, up to a cap, and the histogram of the
    # colours still shows which those are. A picture whose colours crowd together has had little of it.
    density = ndimage.gaussian_filter1d(fractions, 6, mode="constant") * len(counts)
    flattened = _paced(np.maximum(1 - 0.6 * density, 0.5), limits)
    strength = flattened - from_level(LEVELS, limits, "radiance")
    # Its sparse hot tail is pressed into the last colours, where the histogram cannot show it.
    tail = span * np.minimum(LEVELS, 9 * (1 - LEVELS))
    shape = np.c_[0.5 * strength, 0.07 * tail, 0.04 * waves, 0.02 * span * ends]
    mean, modes = flattened - fitted.tail * tail, np.c_[common, fitted.spread * shape]
    yield _Hypothesis(
        "equalised", (1 - strong) * weight * np.interp(even, [0.4, 0.6], [0.05, 1]), mean, modes
    )

    # With a high cap, a broad background takes much of the bar, and the colours of the rest stay sparse.
    # What is unknown is then a factor on the pace at each level, so the crowded levels stay close together.
    pace = 1 - 0.85 * np.minimum(density / 2, 1)
    orders = np.arange(1, 7)
    factors = np.exp(0.6 * np.cos(np.pi * np.outer(orders, LEVELS)) / np.sqrt(orders[:, None]))
    changes = (_paced(pace * factors, limits) - _paced(pace / factors, limits)).T / 2
    modes = np.c_[common, changes, 0.02 * span * ends]
    yield _Hypothesis(
        "equalised", strong * weight * np.interp(even, [0.25, 0.45], [0.01, 1]), _paced(pace, limits), modes
    )

    # Some cameras print the scene's extremes, and spread the colours over all but its outliers. The sign is
    # a maximum at the upper limit with a broad area in the first colour, which a linear scale would not give.
    weight = weights["stretched"] * (1 if darkest < 0.06 and brightest > 0.85 else 0.05)
    if evidence.maximum is not None and evidence.maximum < high + 0.06 and clipped > BROAD:
        weight *= 1000 if evidence.maximum > high - 0.03 * span else 10
    # The outliers have the last colours, and lie anywhere from the end of the stretch to the limit.
    tails = np.c_[0.04 - LEVELS, LEVELS - 0.96].clip(0) / 0.04
    cold = min(_SKY / span, 0.35)
    for chance, top, top_std in ((0.6, 0.97, 0.05), (0.4, 0.65, 0.2)):  # without a hot outlier, and with one
        mean = low + span * (cold + (top - cold) * LEVELS + tails @ [-0.2 * cold, 1 - top])
        stretch = span * (ends - tails * [0, 1]) * [0.3 * cold, top_std]
        modes = np.c_[common, stretch, span * tails * [0.25 * cold, top_std / 2], 0.015 * waves]
        yield _Hypothesis("stretched", chance * weight, mean, modes)


def _paced(pace: np.ndarray, limits: Range) -> np.ndarray:
    """The °C at each level, if radiance rises in proportion to `pace` along its last axis."""
    risen = pace.cumsum(axis=-1) - pace[..., :1]
    return from_level(risen / risen[..., -1:], limits, "radiance")


def _updated(prior: _Hypothesis, spots: Sequence[Spot], printed: int, span: float) -> _Hypothesis:
    """The posterior if, of so many `printed` readings, just `spots` are right."""
    weight, mean, modes = prior.weight * (_MISTAKEN / span) ** (printed - len(spots)), prior.mean, prior.modes
    slope = np.gradient(mean, LEVELS)
    for spot in spots:
        at = round(spot.level * (len(LEVELS) - 1))
        noise = _SPOT_STD**2 + (0.01**2 + spot.spread**2) * slope[at] ** 2
        total, surprise = modes[at] @ modes[at] + noise, spot.celsius - mean[at]
        weight *= (1 - _MISTAKEN) * np.exp(-0.5 * surprise**2 / total) / np.sqrt(2 * np.pi * total)
        gain = modes @ modes[at] / total
        # Potter's square-root form of the Kalman update
        mean, modes = mean + gain * surprise, modes - np.outer(gain, modes[at]) / (1 + np.sqrt(noise / total))
    return _Hypothesis(prior.form, weight, mean, modes)


def _interval(means: np.ndarray, stds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """At each level, the half-width about 0 that holds 90% of a mixture of normals, by bisection."""
    low, high = np.zeros(means.shape[1]), (np.abs(means) + 2 * stds).max(axis=0)
    for _ in range(16):
        width = (low + high) / 2
        holds = weights @ (special.ndtr((width - means) / stds) - special.ndtr((-width - means) / stds)) > 0.9
        low, high = np.where(holds, low, width), np.where(holds, width, high)
    return high
