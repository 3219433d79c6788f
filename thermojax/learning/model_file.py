"""Model files: HDF5 that holds a network's weights, its configuration and its inputs' normalisation."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import jax
import numpy as np
from flax import nnx
from numpy.typing import ArrayLike

from thermojax.errors import ComputationError, InputError
from thermojax.files import hdf5
from thermojax.files.atomic import PathLike
from thermojax.learning.building import M, outline, weights_of

VERSION = 1
MODEL = "model.h5"  # in the folder that a training writes
MAX_BYTES = 2**32  # of weights; VGG16 has an eighth of this


@dataclass(frozen=True)
class ModelFile:
    """What a model file holds; `restore` builds its network."""

    path: Path
    configuration: dict[str, Any]  # what is needed to build the network
    normalisation: dict[str, np.ndarray]
    about: dict[str, Any]  # what it was trained on, and the like
    weights: dict[str, np.ndarray]

    def restore(self, build: Callable[[nnx.Rngs], M]) -> M:
        """The model that `build` makes, with these weights, in evaluation mode."""
        try:
            model = outline(build)
        except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
            raise InputError(f"{self.path}: its configuration describes no network ({error!r})") from error
        return fill(model, self.weights, str(self.path))


def fill(model: M, weights: Mapping[str, np.ndarray], source: str) -> M:
    """Put named arrays into a model, which must have a place for each and no other."""
    places = weights_of(model)
    if odd := sorted(places.keys() ^ weights.keys()):
        cause = "is missing" if odd[0] in places else "has no place in the network"
        raise InputError(f"{source}: the weight {odd[0]!r} {cause}")
    for name, variable in places.items():
        wanted, found = variable.get_value(), weights[name]
        if found.shape != wanted.shape:
            raise InputError(f"{source}: the weight {name!r} has shape {found.shape}, not {wanted.shape}")
        variable.set_value(jax.device_put(found.astype(wanted.dtype, copy=False)))
    model.eval()
    return model


def save_model(
    path: PathLike,
    kind: str,
    model: nnx.Module,
    configuration: Mapping[str, Any],
    *,
    normalisation: Mapping[str, ArrayLike] | None = None,
    about: Mapping[str, Any] | None = None,
    half: bool = False,
) -> None:
    """Write a model's weights to HDF5.

    `configuration` and `about` hold what JSON can. `half` stores the kernels in 16 bits.
    """
    with hdf5.create(path, kind, VERSION) as file:
        file["configuration"], file["about"] = json.dumps(dict(configuration)), json.dumps(dict(about or {}))
        file.create_group("normalisation").update(
            {k: np.asarray(v) for k, v in (normalisation or {}).items()}
        )
        group = file.create_group("weights")
        for name, variable in weights_of(model).items():
            values = np.asarray(variable.get_value())
            if not np.isfinite(values).all():
                raise ComputationError(f"{path}: not written, since the weight {name!r} is not finite")
            small = half and values.ndim > 1 and np.abs(values).max() < np.finfo(np.float16).max
            group[name] = values.astype(np.float16) if small else values


def model_path(path: PathLike) -> Path:
    """A training's folder stands for the model in it."""
    return Path(path, MODEL) if Path(path).is_dir() else Path(path)


def read_model(path: PathLike, kind: str) -> ModelFile:
    """Read what `save_model` wrote, and refuse a model of another `kind`."""
    path = model_path(path)
    with hdf5.open_checked(path, kind, VERSION) as file:
        try:
            configuration, about = (dict(json.loads(file[name][()])) for name in ("configuration", "about"))
            normalisation, weights = (_arrays(path, file[name]) for name in ("normalisation", "weights"))
        except (AttributeError, KeyError, OSError, TypeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"{path}: the model file is damaged ({error})") from error
    for name, values in weights.items():
        if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
            raise InputError(f"{path}: the weight {name!r} holds something other than finite numbers")
    return ModelFile(path, configuration, normalisation, about, weights)


def _arrays(path: PathLike, group: h5py.Group) -> dict[str, np.ndarray]:
    arrays = dict(group.items())
    if sum(array.nbytes for array in arrays.values()) > MAX_BYTES:
        raise InputError(f"{path}: {group.name} is over the limit of {MAX_BYTES // 2**30} GB")
    return {name: np.asarray(array) for name, array in arrays.items()}
