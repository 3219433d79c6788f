"""Finding and reading timm's safetensors files."""

from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.learning.backbones.base import Backbone
from thermojax.learning.building import weights_of

FILE = "model.safetensors"
_STORED = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
_UNUSED = ("num_batches_tracked", "AuxLogits.", "relative_position_index", "attn_mask")


def locate(name: str, published: str, weights: PathLike | None) -> Path:
    """The file of a model that timm calls `published`: in `weights`, or else from the hub, cache first."""
    if weights is None:
        return _from_hub(published)
    given = Path(weights).expanduser()
    places = [place for own in (published, name) for place in (f"{own}/{FILE}", f"{own}.safetensors")]
    for path in (given, *(given / place for place in (*places, FILE))):
        if path.is_file():
            return path
    cause = f"holds neither {FILE} nor {places[0]}" if given.is_dir() else "no such file or folder"
    raise InputError(f"{given}: {cause}. {_advice(published)}")


def _advice(published: str) -> str:
    return (
        f"Save https://huggingface.co/timm/{published}/resolve/main/{FILE} in a folder, "
        "and give that folder as `weights` (`--weights` on the command line)."
    )


def _from_hub(published: str) -> Path:
    try:
        import huggingface_hub as hub
    except ImportError as error:
        raise InputError(
            f"timm/{published}: downloading needs `pip install 'thermojax[pretrained]'`. "
            f"Or do without: {_advice(published)}"
        ) from error
    if isinstance(cached := hub.try_to_load_from_cache(f"timm/{published}", FILE), str):
        return Path(cached)
    try:
        return Path(hub.hf_hub_download(f"timm/{published}", FILE))
    except Exception as error:  # the hub's errors and those of its HTTP clients share no other base
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        raise InputError(f"timm/{published}: the download failed ({cause}). {_advice(published)}") from error


def read_weights(path: Path, model: Backbone, published: str) -> dict[str, np.ndarray]:
    """The file's arrays, with the model's names and order of axes."""
    wrong, weights = f"{path}: these are not the weights of timm/{published}", {}
    try:
        with safe_open(path, "numpy") as file:
            left = {key for key in file.keys() if not any(word in key for word in _UNUSED)}  # noqa: SIM118
            for name, variable in weights_of(model).items():
                layer, _, part = name.rpartition(".")
                key = f"{model.stored_name(layer)}.{_STORED.get(part, part)}"
                if key not in left:
                    raise InputError(f"{wrong}: {key!r} is missing")
                left.remove(key)
                weights[name] = values = _arranged(file.get_tensor(key), part)
                if values.shape != variable.get_value().shape:
                    raise InputError(f"{wrong}: {key!r} has another shape")
                if not np.isfinite([values.min(), values.max()]).all():
                    raise InputError(f"{path}: the file is damaged, since {key!r} is not finite")
    except (OSError, SafetensorError, TypeError) as error:
        cause = f"not a readable safetensors file ({error})"
        raise InputError(f"{path}: {cause}. {_advice(published)}") from error
    if left:
        raise InputError(f"{wrong}: {min(left)!r} has no place in it")
    return weights


def _arranged(values: np.ndarray, part: str) -> np.ndarray:
    if values.ndim != 4:
        return values
    return values.transpose(2, 3, 1, 0) if part == "kernel" else values.reshape(len(values), -1)
