"""The dam paper's own way to train, and the baseline that it compares with.

The paper gives no sizes, optimiser or rule for its dynamic weights. These are the usual ones.
"""

from functools import cache, partial
from typing import Any

import optax

from thermojax.pinn.backbone import SingleBackbone
from thermojax.pinn.descent import Descent
from thermojax.pinn.mspinn import MSPINN
from thermojax.pinn.networks import MLP
from thermojax.pinn.options import check_counts
from thermojax.pinn.slab.extras import Measurements
from thermojax.pinn.weighting import GradientNorm

TOLERANCE = 0.053  # the paper's "94.7% convergence accuracy"


def paper_recipe(measurements: Measurements | None = None, steps: int = 10_000, **options: Any) -> MSPINN:
    """One tanh network a layer, trained by Adam with dynamic weights over the whole run at once.

    It stops at the paper's accuracy unless given a `tolerance`. `options` replace any of `MSPINN`'s.
    """
    return MSPINN(**_settings(measurements, steps, 16) | options)


def paper_baseline(
    measurements: Measurements | None = None, steps: int = 10_000, **options: Any
) -> SingleBackbone:
    """The same with one network for the whole wall, which has as many weights as three of those."""
    return SingleBackbone(**_settings(measurements, steps, 29) | options)


def _settings(measurements: Measurements | None, steps: int, width: int) -> dict[str, Any]:
    check_counts(steps=steps)
    return {
        "tolerance": TOLERANCE,
        "network": partial(MLP, width=width),
        "optimiser": Descent(_adam(steps), steps, per_round=100),
        "weighting": GradientNorm(),
        "residuals": () if measurements is None else (measurements,),
        "windows": 1,
    }


@cache  # a new transformation would compile anew
def _adam(steps: int) -> optax.GradientTransformation:
    return optax.adam(optax.exponential_decay(1e-2, steps, 0.03))
