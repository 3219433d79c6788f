"""The label file that goes with an image."""

from collections.abc import Sequence
from pathlib import Path

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.files.folders import existing
from thermojax.imaging.boxes.labels import Labels, read_labels

_SUFFIXES = (".txt", ".json", ".TXT", ".JSON")


def label_file(image_path: PathLike, label_dir: PathLike) -> Path:
    """`STEM.txt` or `STEM.json` in `label_dir`.

    Images that share a stem are told apart by a subfolder named like their own, or by the longer names that
    `detect` gives them: `FOLDER_STEM` and `STEM_SUFFIX`.
    """
    image, folder = Path(image_path), existing(label_dir)
    own, stem = image.absolute().parent.name, image.stem
    for name in (Path(own, stem), f"{stem}_{image.suffix[1:]}", f"{own}_{stem}", stem):
        if found := [path for suffix in _SUFFIXES if (path := folder / f"{name}{suffix}").is_file()]:
            break
    if not found:
        raise InputError(f"{image}: has no labels: {folder} holds no {stem}.txt or {stem}.json")
    if others := [path for path in found if not path.samefile(found[0])]:
        raise InputError(f"{image}: has two label files, {found[0]} and {others[0].name}. Keep one")
    return found[0]


def claim(owners: dict[Path, Path], label: Path, image: Path) -> None:
    """Note whose label file this is. Images of one name in two folders cannot both have it."""
    if (owner := owners.setdefault(label, image)).parent != image.parent:
        raise InputError(
            f"{label}: could belong to {owner} or to {image}. "
            "Put the labels in subfolders named like those of their images"
        )


def labels_for(
    image_path: PathLike, label_dir: PathLike, shape: tuple[int, int], classes: Sequence[str] | None = None
) -> Labels:
    """The boxes of an image of `shape` (rows, columns). With `classes`, any other class is an error."""
    return read_labels(label_file(image_path, label_dir), shape, classes)
