"""A network's weights: initialising them, and HDF5 files of them with configuration and normalisation."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import h5py
import jax
import numpy as np
from flax import nnx
from numpy.typing import ArrayLike

from thermojax import programs
from thermojax.devices import quick_compilation
from thermojax.errors import ComputationError, InputError
from thermojax.files import hdf5
from thermojax.files.atomic import PathLike

M = TypeVar("M", bound=nnx.Module)

VERSION = 1
MODEL = "model.h5"  # in the folder that a training writes
MAX_BYTES = 2**32  # of weights; VGG16 has an eighth of this


def initialise(build: Callable[[nnx.Rngs], M], seed: int = 0) -> M:
    """`build(nnx.Rngs(seed))`, as one program.

    Args:
        build: From random streams to a model.
        seed: That of the initial weights.
    """

    def parts(seed: jax.Array) -> tuple:
        return nnx.split(build(nnx.Rngs(jax.random.key(seed))))

    return nnx.merge(*programs.jit(parts, compiler_options=quick_compilation())(np.uint32(seed)))


def outline(build: Callable[[nnx.Rngs], M]) -> M:
    """The model with shapes in place of its weights, for stored ones to fill. Its dropout keys are real."""
    model = nnx.eval_shape(lambda: build(nnx.Rngs(0)))
    for index, (_, variable) in enumerate(nnx.iter_graph(model)):
        if isinstance(variable, nnx.RngKey):
            variable.set_value(jax.random.key(index))
        elif isinstance(variable, nnx.RngCount):
            variable.set_value(jax.device_put(np.uint32(0)))
    return model


def weights_of(model: nnx.Module) -> dict[str, nnx.Variable]:
    """The weights and running statistics, by dotted names such as `encoder.0.kernel`."""
    return {
        ".".join(map(str, path)): variable
        for path, variable in nnx.iter_graph(model)
        if isinstance(variable, nnx.Variable) and not isinstance(variable, nnx.RngState)
    }


@dataclass(frozen=True)
class ModelFile:
    """What a model file holds; `restore` builds its network.

    Attributes:
        path: The file that was read.
        configuration: What is needed to build the network.
        normalisation: Named arrays stored with the weights, such as the inputs' means.
        about: Metadata, such as what it was trained on.
        weights: The weights and running statistics, by dotted names.
    """

    path: Path
    configuration: dict[str, Any]
    normalisation: dict[str, np.ndarray]
    about: dict[str, Any]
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

    Args:
        path: The file to write.
        kind: The name of the format, which `read_model` checks.
        model: The network.
        configuration: What builds the network, as JSON can hold it.
        normalisation: Named arrays that scale its inputs or outputs.
        about: What it was trained on, as JSON can hold it.
        half: Whether to store the kernels in 16 bits.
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
    """Read what `save_model` wrote, and refuse a model of another `kind`.

    Args:
        path: The file, or a folder with a model.h5.
        kind: The name of the format that it must have.
    """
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
