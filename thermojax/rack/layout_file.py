"""layout.toml: a rack's devices, their boxes in the frame, and the regions of each type."""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import pydantic

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike, atomic_write
from thermojax.files.tables import read_text
from thermojax.rack.frames import DEVICE_SEPARATOR
from thermojax.rack.layout import USUAL_REGIONS, Box, Device, Layout
from thermojax.rack.telemetry import name_key

_Name = Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1)]
_Type = Annotated[_Name, pydantic.StringConstraints(to_lower=True)]
_KEYS = "the keys are size, devices (name, type, box, rated_power, telemetry) and regions"


class _Device(pydantic.BaseModel, extra="forbid", coerce_numbers_to_str=True):
    name: _Name
    type: _Type
    box: list[float]
    rated_power: float | None = None
    telemetry: _Name | None = None


class _File(pydantic.BaseModel, extra="forbid"):
    size: tuple[pydantic.PositiveInt, pydantic.PositiveInt] | None = None
    devices: list[_Device]
    regions: dict[_Type, dict[_Type, list[float]]] = {}


@dataclass(frozen=True)
class Rack:
    """What a layout file holds.

    `size` is the frames' width and height, and `outlets` the devices' other names in the telemetry.
    """

    layout: Layout
    size: tuple[int, int] | None = None
    outlets: Mapping[str, str] = field(default_factory=dict)


def read_layout(path: PathLike) -> Rack:
    """Read and check a layout.toml."""
    text = read_text(path)
    try:
        return _rack(_File.model_validate(tomllib.loads(text)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    except pydantic.ValidationError as error:
        raise InputError(f"{path}: " + "; ".join(map(_problem, error.errors()[:3]))) from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _problem(error: Any) -> str:
    place = " ".join(f"no. {part + 1}" if isinstance(part, int) else part for part in error["loc"])
    return f"{place}: " + (f"is not known; {_KEYS}" if error["type"] == "extra_forbidden" else error["msg"])


def _rack(file: _File) -> Rack:
    def box(edges: Any) -> Box:  # its length is checked with its values
        return tuple(edges)

    regions = {kind: dict(own) for kind, own in USUAL_REGIONS.items()}
    for kind, own in file.regions.items():
        regions.setdefault(kind, {}).update({name: box(edges) for name, edges in own.items()})
    layout = Layout(tuple(Device(d.name, d.type, box(d.box), d.rated_power) for d in file.devices), regions)
    seen: dict[str, str] = {}
    for device in file.devices:
        if DEVICE_SEPARATOR in device.name or ":" in device.name:
            raise InputError(f"{device.name}: a name cannot hold {DEVICE_SEPARATOR} or a colon")
        if (other := seen.setdefault(name_key(device.name), device.name)) != device.name:
            raise InputError(f"{other} and {device.name} are spellings of one name")
        width, height = file.size or (float("inf"),) * 2
        if min(device.box) < 0 or device.box[2] > width or device.box[3] > height:
            frame = f" of {width}x{height} pixels" if file.size else ""
            raise InputError(f"{device.name}: the box {device.box} reaches outside the frame{frame}")
        if max(device.box) <= 1:
            raise InputError(f"{device.name}: the box {device.box} must be in pixels, not in shares")
    return Rack(layout, file.size, {d.name: d.telemetry for d in file.devices if d.telemetry})


def write_layout(path: PathLike, rack: Rack, title: str = "A rack") -> None:
    """Write a layout.toml, under the comment `title`."""

    def table(heading: str, **values: Any) -> str:
        known = {key: value for key, value in values.items() if value is not None}
        return "\n".join([heading, *(f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in known.items())])

    heading = (
        f"# {title}\n# Boxes are left, top, right, bottom: a device's in pixels, a region's in shares of it."
    )
    tables = [table(heading, size=rack.size)]
    for d in rack.layout.devices:
        outlet = rack.outlets.get(d.name)
        tables.append(
            table(
                "[[devices]]",
                name=d.name,
                type=d.kind,
                box=d.box,
                rated_power=d.rated_power,
                telemetry=outlet,
            )
        )
    tables += [table(f"[regions.{json.dumps(kind)}]", **own) for kind, own in rack.layout.regions.items()]
    with atomic_write(path) as temporary:
        temporary.write_text("\n\n".join(tables) + "\n", encoding="utf-8")
