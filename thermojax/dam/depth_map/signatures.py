"""The courses in time that voids and stains can give, in the few components that hold them all."""

from typing import NamedTuple

import jax
import numpy as np

from thermojax.conduction.faces import Robin
from thermojax.conduction.materials import STILL_AIR
from thermojax.conduction.slab import Slab
from thermojax.conduction.weather.face import WeatherFace
from thermojax.dam.visibility import OPEN_GAP, depth_nodes, disc_contrasts
from thermojax.progress import Progress

# From a hairline crack, through an open cavity, to one filled with foam or still air: m²K/W, and m.
RESISTANCES = np.geomspace(0.02, 1.62, 5)
_THICKNESSES = (0.0006, 0.002, 0.035, OPEN_GAP, OPEN_GAP)
RADII = np.geomspace(0.04, 1.6, 7)
_DEPTHS = 0.012, 0.4, 10

_COMPONENTS = 14
# How much stains vary, as standard deviations: a fixed offset in K, and shares of the swing and of the sun.
_OFFSET, _GAIN, _SUN = 10.0, 0.03, 0.08


class Signatures(NamedTuple):
    """Round voids of each of `RESISTANCES`, `RADII` and `depths`, which are their first three axes.

    A course over the series' times becomes components through the orthonormal `basis[t, component]`, the
    strongest first. `contrast[..., n, component]` is at the distances `r[..., n]` from a void's middle.
    Each row of `stains` is what one kind of stain typically adds, and `clutter` is that of a `Field`.
    """

    depths: np.ndarray
    r: np.ndarray
    contrast: np.ndarray
    stains: np.ndarray
    basis: np.ndarray
    clutter: tuple[np.ndarray, ...] = ()

    def whitener(self, noise: float, *errors: np.ndarray) -> np.ndarray:
        """A matrix that gives unit variance to noise in K, stains, and further errors of known course."""
        courses = np.array([*self.stains, *self.clutter, *errors])
        values, vectors = np.linalg.eigh(courses.T @ courses)
        return vectors / np.sqrt(values.clip(min=0) + noise**2)


_latest: dict[tuple[object, ...], Signatures] = {}


def tabulate(slab: Slab, times: np.ndarray, progress: Progress) -> Signatures:
    """The latest table is kept, since several views of one wall are often filmed at the same times."""
    leaves, structure = jax.tree.flatten((slab, times))
    key = structure, *(np.asarray(leaf).tobytes() for leaf in leaves)
    if (table := _latest.get(key)) is None:
        table = _solved(slab, times, progress)
        _latest.clear()
        _latest[key] = table
    return table


def _solved(slab: Slab, times: np.ndarray, progress: Progress) -> Signatures:
    depths, tables = depth_nodes(slab, *_DEPTHS), []
    for index, (resistance, thickness) in enumerate(zip(RESISTANCES, _THICKNESSES, strict=True)):
        progress("Solving", index / len(RESISTANCES))
        filling = STILL_AIR.replace(conductivity=thickness / resistance)
        tables.append(disc_contrasts(slab, RADII, depths, thickness, filling, times))
    sound = tables[0].sound
    stains = [np.full(len(times), _OFFSET), _GAIN * (sound - sound.mean())]
    if (shaded := _in_shade(slab)) is not None:
        stains.append(
            _SUN * (sound - disc_contrasts(shaded, RADII[:1], depths, OPEN_GAP, filling, times).sound)
        )

    contrast = np.array([table.contrast for table in tables]).swapaxes(-1, -2)
    middles = contrast[..., 0, :].reshape(-1, len(times))
    # Weighted so that the stains come first, and a faint void counts nearly as much as a strong one.
    courses = np.vstack([100 * _unit(np.array(stains)), _unit(middles)])
    basis = np.linalg.svd(courses, full_matrices=False)[2][:_COMPONENTS].T
    return Signatures(
        depths, np.array([table.r for table in tables]), contrast @ basis, stains @ basis, basis
    )


def _in_shade(slab: Slab) -> Slab | None:
    front = slab.front
    if isinstance(front, WeatherFace):
        return slab.replace(front=front.replace(absorptance=0.0))
    if isinstance(front, Robin) and not (isinstance(front.absorbed_flux, float) and front.absorbed_flux == 0):
        return slab.replace(front=front.replace(absorbed_flux=0.0))
    return None


def _unit(courses: np.ndarray) -> np.ndarray:
    return courses / (np.linalg.norm(courses, axis=-1, keepdims=True) + 0.01)
