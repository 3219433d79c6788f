"""The keys of a case file and their types. The ranges of their values are the physics' own rules.

The tables' docstrings are the reference in docs/case-files.md.
"""

import difflib
import os
from collections.abc import Iterable
from datetime import date, datetime, time
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from thermojax.conduction.materials import MATERIALS, AirGap
from thermojax.conduction.weather.face import FACE_HEIGHT, ISO_6946, WATMUFF
from thermojax.errors import InputError

Real = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Reals = Annotated[list[Real], Field(min_length=1)]
Step = Annotated[Real, Field(gt=0)]
Points = Annotated[list[Reals], Field(min_length=1)]
Name = Annotated[
    str, BeforeValidator(lambda name: str(name) if isinstance(name, int) else name)
]  # a group's number
_REAL: TypeAdapter[float] = TypeAdapter(Real)

PVLIB = "pvlib:"
CONVECTIONS = {"watmuff": WATMUFF, "iso_6946": ISO_6946}
SOLID_KEYS = ("conductivity", "density", "specific_heat")
CAVITY_KEYS = ("mean_temperature", "tilt", "emissivity_front", "emissivity_back")


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the closest known one, or else all of them."""
    known = list(known)
    close = difflib.get_close_matches(word.lower(), known, n=1)
    return f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(known)}"


def _refuse_unknown(table: dict[str, Any], known: Iterable[str]) -> None:
    for key in table:
        if key in known:
            continue
        if "title" in known and key in CaseTable.model_fields | BodyTable.model_fields:
            raise ValueError(
                f"'{key}' does not go with {'[[layers]]' if 'layers' in known else '[[regions]]'}"
            )
        # In TOML a key belongs to the last header above it, which surprises people.
        if key in CaseTable.model_fields | BodyTable.model_fields:
            raise ValueError(f"'{key}' belongs at the top of the file, above the first [table]")
        raise ValueError(f"unknown key '{key}'; {suggestion(key, known)}")


class TomlTable(pydantic.BaseModel, frozen=True, defer_build=True):
    """A TOML table with no keys but its fields."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            raise ValueError(f"must be a table with keys such as {next(iter(cls.model_fields))}")
        _refuse_unknown(table, cls.model_fields)
        return table

    def given(self, *keys: str) -> dict[str, Any]:
        """Those of the keys, by default all, that the file sets."""
        keys = keys or tuple(type(self).model_fields)
        return {key: getattr(self, key) for key in keys if key in self.model_fields_set}


class SinusoidTable(TomlTable, frozen=True):
    mean: Real = 0.0
    amplitude: Real
    period: Real
    phase: Real = 0.0


class DecayTable(TomlTable, frozen=True):
    amplitude: Real
    time_constant: Real


class ConductivityTable(TomlTable, frozen=True):
    value: Real
    slope: Real
    reference: Real = 20.0


class ConvectionTable(TomlTable, frozen=True):
    still: Real
    per_wind: Real


class ProfileTable(TomlTable, frozen=True):
    depths: Reals
    temperatures: Reals


class SamplesTable(TomlTable, frozen=True):
    times: Reals
    values: Reals


def _one_of(table: dict[str, Any], kinds: list[type[TomlTable]], info: ValidationInfo) -> TomlTable:
    """The table as the kind with which it shares most keys."""
    _refuse_unknown(table, {key: None for kind in kinds for key in kind.model_fields})
    kind = max(kinds, key=lambda kind: len(table.keys() & kind.model_fields.keys()))
    return kind.model_validate(table, context=info.context)


def _located(name: str, info: ValidationInfo) -> Path:
    return Path(os.path.realpath(Path(info.context or ".") / name))


def _file(name: Any, info: ValidationInfo) -> Path:
    if not isinstance(name, str):
        raise ValueError(f"must be the path of a file, not {name!r}")
    path = _located(name, info)
    if not path.is_file():
        is_number = name.replace(",", "").replace(".", "").lstrip("+- ").isdigit()
        raise ValueError(
            f"write the number {name} without quotes, with a decimal point"
            if is_number
            else f"there is no file {path}"
        )
    return path


class ColumnTable(TomlTable, frozen=True):
    file: Annotated[Any, PlainValidator(_file)]
    column: str


def _term(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, dict):
        return _one_of(value, [SinusoidTable, DecayTable, SamplesTable, ColumnTable], info)
    return _file(value, info) if isinstance(value, str) else _REAL.validate_python(value)


_TERMS: TypeAdapter[list[Any]] = TypeAdapter(
    Annotated[list[Annotated[Any, PlainValidator(_term)]], Field(min_length=1)]
)


def _forcing(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, list):
        return _TERMS.validate_python(value, context=info.context)
    return _term(value, info)


def _conductivity(value: Any) -> Any:
    if isinstance(value, list):
        return [_REAL.validate_python(along) for along in value]
    return (
        ConductivityTable.model_validate(value) if isinstance(value, dict) else _REAL.validate_python(value)
    )


def _initial(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, dict):
        return ProfileTable.model_validate(value)
    if not isinstance(value, str):
        return _REAL.validate_python(value)
    if value.lower() in ("periodic", "steady"):
        return value.lower()
    if value.isalpha() and not _located(value, info).is_file():
        raise ValueError(f"'{value}' is no known start; {suggestion(value, ('periodic', 'steady'))}")
    return _file(value, info)


def _spelling(name: str) -> str:
    return name.strip().lower().replace(" ", "_").replace("-", "_")


def _material(name: str) -> str:
    if (key := _spelling(name)) not in MATERIALS:
        raise ValueError(f"no material is called '{name}'; {suggestion(key, MATERIALS)}")
    return key


def _weather(name: Any, info: ValidationInfo) -> Path | str:
    return name if isinstance(name, str) and name.startswith(PVLIB) else _file(name, info)


def _convection(value: Any) -> ConvectionTable:
    if isinstance(value, str):
        if (key := _spelling(value)) not in CONVECTIONS:
            raise ValueError(f"no correlation is called '{value}'; {suggestion(key, CONVECTIONS)}")
        value = vars(CONVECTIONS[key])
    return ConvectionTable.model_validate(value)


def _horizon(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, list):
        if not value or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in value):
            raise ValueError("must be a list of [azimuth, elevation], such as [[90, 25], [180, 10]]")
        return [[_REAL.validate_python(angle) for angle in pair] for pair in value]
    return _file(value, info) if isinstance(value, str) else _REAL.validate_python(value)


def _timezone(value: Any) -> str | float:
    return value if isinstance(value, str) else _REAL.validate_python(value)


def _clock(value: Any) -> datetime:
    if isinstance(value, date):
        return value if isinstance(value, datetime) else datetime.combine(value, time())
    try:
        return datetime.fromisoformat(value)
    except (TypeError, ValueError):
        raise ValueError(f"must be a date and time such as 2023-07-15T07:00:00, not {value}") from None


Forcing = Annotated[Any, PlainValidator(_forcing)]


class HydrationTable(TomlTable, frozen=True):
    """A solid's `hydration`, by one of `heat`, `cement`, `calorimeter` and `adiabatic`.

    Attributes:
        heat: J/m³, of which exp(−(tau/tₑ)^beta) is released by the equivalent age tₑ.
        tau: s.
        beta: That curve's shape.
        activation_energy: J/mol; 40,000, or the named cement's.
        age: The equivalent age at the start, in s.
        cement: `type_i` to `type_v` of ASTM C150, with `content`.
        content: Of cement, in kg/m³.
        water_ratio: The named cement's ratio of water to cement; 0.5.
        calorimeter: A table of time and W/kg of cement from an isothermal test, with `content`.
        temperature: Of that test, in °C; 20.
        adiabatic: A table of time and the temperature, not the rise, of a sample that loses no heat.
    """

    heat: Real | None = None
    tau: Real | None = None
    beta: Real | None = None
    activation_energy: Real | None = None
    age: Real | None = None
    cement: Annotated[str, AfterValidator(_spelling)] | None = None
    content: Step | None = None
    water_ratio: Step | None = None
    calorimeter: Annotated[Any, PlainValidator(_file)] = None
    temperature: Real | None = None
    adiabatic: Annotated[Any, PlainValidator(_file)] = None

    @model_validator(mode="after")
    def _one_curve(self) -> Self:
        forms = {
            "cement": ({"content"}, {"water_ratio", "heat", "tau", "beta"}),
            "calorimeter": ({"content"}, {"temperature"}),
            "adiabatic": (set(), set()),
            "heat": ({"tau", "beta"}, set()),
        }
        given = set(self.given())
        if (form := next((key for key in forms if key in given), None)) is None:
            raise ValueError("give heat with tau and beta, or one of cement, calorimeter and adiabatic")
        if missing := forms[form][0] - given:
            raise ValueError(f"{form} needs {' and '.join(sorted(missing))}")
        if others := given.difference(*forms[form], {form, "activation_energy", "age"}):
            raise ValueError(f"{min(others)} does not go with {form}")
        return self


class FreezingTable(TomlTable, frozen=True):
    """A solid's `freezing`.

    Attributes:
        water: kg/m³, which release 334 kJ/kg.
        range: The °C over which it freezes evenly.
    """

    water: Real
    range: Reals = [-2.0, 0.0]


class PipesTable(TomlTable, frozen=True):
    """A solid's cooling `pipes`.

    Attributes:
        spacing: m, or the horizontal and the vertical.
        temperature: The water's mean: forcing in °C.
        period: When it starts and stops, in s after placing.
        radius: A pipe's outer radius in m; 0.0125.
        resistance: Of a metre of its wall, in mK/W; 0.
    """

    spacing: Annotated[Any, PlainValidator(_conductivity)]
    temperature: Forcing
    period: Reals | None = None
    radius: Real | None = None
    resistance: Real | None = None


class CoverTable(TomlTable, frozen=True):
    """A face's `cover`: formwork or a blanket.

    Attributes:
        resistance: m²K/W.
        until: When it is stripped, in s. On a region that is placed, that counts from its placing.
    """

    resistance: Real
    until: Real | None = None


class LimitsTable(TomlTable, frozen=True):
    """`[limits]` for young concrete, by default those of ACI 301.

    Attributes:
        temperature: The highest, in °C.
        difference: From core to surface, in K.
    """

    temperature: Real = 70.0
    difference: Step = 19.0


class ScheduleTable(TomlTable, frozen=True):
    """`[schedule]`, for the regions that have a `lift`.

    Attributes:
        interval: Seconds from one lift to the next.
        placing_temperature: °C.
    """

    interval: Step
    placing_temperature: Real | None = None


class SolidTable(TomlTable, frozen=True):
    """A layer or a region.

    Attributes:
        material: A named material. Without one, give all three constants; with one, they override its own.
        conductivity: W/mK, or `{ value, slope, reference }` for value + slope (T − reference), from 20 °C by
            default. In a region, also one value for each axis.
        density: kg/m³.
        specific_heat: J/kgK.
        source: Forcing in W/m³.
    """

    material: Annotated[str, AfterValidator(_material)] | None = None
    conductivity: Annotated[Any, PlainValidator(_conductivity)] = None
    density: Real | None = None
    specific_heat: Real | None = None
    source: Forcing = 0.0
    hydration: HydrationTable | None = None
    freezing: FreezingTable | None = None
    pipes: PipesTable | None = None

    def check_complete(self) -> None:
        if self.material is None and (missing := [key for key in SOLID_KEYS if key not in self.given()]):
            raise ValueError(f"give {', '.join(missing)}, or name a material")


class LayerTable(SolidTable, frozen=True):
    """Each of the `[[layers]]`, from front to back.

    Attributes:
        thickness: m.
        resistance: m²K/W. A layer with only this key is a contact resistance.
        mean_temperature: Of an `air_gap`, in °C; 10.
        tilt: Of an `air_gap`, in degrees; 90, whatever the tilt of a weather face.
        emissivity_front: Of an `air_gap`'s front side; 0.9.
        emissivity_back: Of its back side; 0.9.
    """

    thickness: Real | None = None
    resistance: Real | None = None
    mean_temperature: Real | None = None
    tilt: Real | None = None
    emissivity_front: Real | None = None
    emissivity_back: Real | None = None

    @model_validator(mode="after")
    def _one_kind_of_layer(self) -> Self:
        if self.resistance is not None:
            if others := [key for key in self.given() if key != "resistance"]:
                raise ValueError(f"a contact has only a resistance: remove {', '.join(others)}")
        elif self.thickness is None:
            raise ValueError("thickness is missing")
        elif isinstance(MATERIALS.get(self.material or ""), AirGap):
            if solid := self.given(*SOLID_KEYS, "hydration", "freezing", "pipes"):
                raise ValueError(
                    f"an air_gap has no {', '.join(solid)}: its keys are {', '.join(CAVITY_KEYS)}"
                )
        elif cavity := self.given(*CAVITY_KEYS):
            raise ValueError(f'{", ".join(cavity)} goes only with material = "air_gap"')
        elif isinstance(self.conductivity, list):
            raise ValueError("a layer's conductivity is one number")
        else:
            self.check_complete()
        return self


class CircleTable(TomlTable, frozen=True):
    center: Reals
    radius: Step


_POINTS: TypeAdapter[list[list[float]]] = TypeAdapter(Points)


def _hole(value: Any) -> Any:
    return CircleTable.model_validate(value) if isinstance(value, dict) else _POINTS.validate_python(value)


class RegionTable(SolidTable, frozen=True):
    """Each of the `[[regions]]`.

    Attributes:
        name: Its label, or its group in the mesh.
        polygon: Corners in m, in either order. Regions may touch along parts of edges, but not overlap.
        holes: Polygons, or `{ center, radius }`.
        angle: Turns the first axis of conductivity from x towards y, in degrees.
        placed: The second at which it appears, at age zero. It must touch a region that is there by then.
        placing_temperature: °C when it appears.
        lift: In place of `placed`: so many of the schedule's intervals from t = 0.
    """

    name: Name | None = None
    polygon: Points | None = None
    holes: list[Annotated[Any, PlainValidator(_hole)]] = []
    angle: Real = 0.0
    placed: Real | None = None
    placing_temperature: Real | None = None
    lift: Annotated[int, Field(strict=True, ge=0)] | None = None

    @model_validator(mode="after")
    def _is_solid(self) -> Self:
        if isinstance(MATERIALS.get(self.material or ""), AirGap):
            raise ValueError(
                "an air_gap is a layer; in a body, give a cavity its conductivity or use [[contacts]]"
            )
        self.check_complete()
        return self


class ContactTable(TomlTable, frozen=True):
    """Each of the `[[contacts]]`.

    Attributes:
        regions: The names of two regions.
        resistance: m²K/W, wherever they touch.
    """

    regions: list[Name]
    resistance: Real


class BofangTable(TomlTable, frozen=True):
    """The water's `bofang`: Bofang's formula, in place of `depths` and `temperatures`.

    Attributes:
        mean: The surface's yearly mean, in °C.
        amplitude: Its yearly amplitude, in K.
        bottom: The mean at the bottom, in °C.
        depth: The reservoir's, in m.
        warmest: A time in s at which the air is at its yearly peak.
    """

    mean: Real
    amplitude: Real
    bottom: Real
    depth: Real
    warmest: Real


class WaterTable(TomlTable, frozen=True):
    """A face's `water`: a reservoir, which replaces its condition below the level.

    Attributes:
        level: Forcing in m.
        h: The heat transfer coefficient under water: forcing in W/m²K.
        depths: m below the surface as it stands.
        temperatures: Forcing in °C at each depth: linear between them, and constant past the ends.
        elevation: That of a wall's face, if it is not given there.
    """

    level: Forcing
    h: Forcing = 500.0
    depths: Reals = [0.0]
    temperatures: list[Forcing] = []
    bofang: BofangTable | None = None
    elevation: Real | None = None


class FaceTable(TomlTable, frozen=True):
    """A face: `[front]`, `[back]` or one of the `[[boundaries]]`, with one of the four conditions.

    Attributes:
        path: A boundary is the outer edges on this polyline. An edge is in one boundary at most.
        circle: Or the rim of the round hole `{ center, radius }`.
        name: Labels a boundary's heat flow. Alone, it is a group of the mesh.
        elevation: The height in m of a wall's face that has `water`.
    """

    path: Points | None = None
    circle: CircleTable | None = None
    name: Name | None = None
    water: WaterTable | None = None
    elevation: Real | None = None
    cover: CoverTable | None = None

    def condition(self) -> dict[str, Any]:
        return {key: value for key, value in self if key not in _PLACES}


_PLACES = ("path", "circle", "name", "water", "elevation", "cover")


class DirichletTable(FaceTable, frozen=True):
    """A Dirichlet boundary condition.

    Attributes:
        temperature: Forcing in °C.
    """

    temperature: Forcing


class FluxTable(FaceTable, frozen=True):
    """A Neumann boundary condition.

    Attributes:
        flux: Forcing in W/m², into the solid. 0 insulates.
    """

    flux: Forcing


class RobinTable(FaceTable, frozen=True):
    """A Robin boundary condition: a flux of h (ambient − T) + absorbed_flux.

    Attributes:
        h: The heat transfer coefficient: forcing in W/m²K.
        ambient: Forcing in °C.
        absorbed_flux: Forcing in W/m².
    """

    h: Forcing
    ambient: Forcing
    absorbed_flux: Forcing = 0.0


class WeatherTable(FaceTable, frozen=True):
    """A face in sun, wind and long-wave exchange.

    Attributes:
        weather: A weather file. `"pvlib:723170TYA.CSV"` names one that pvlib installs.
        tilt: Degrees from level; 90 is a wall. In a body, each edge has that of its normal.
        azimuth: Degrees clockwise from north. In a body, that of +x.
        absorptance: Of sunshine, 0 to 1.
        emissivity: Of long-wave radiation, 0 to 1.
        albedo: Of the ground. A file's albedo column is not used.
        horizon: The skyline in degrees: one elevation, a list of `[azimuth, elevation]`, or a CSV with those
            columns.
        convection: `"watmuff"` by default, `"iso_6946"`, or `{ still, per_wind }` for h = still + per_wind ×
            wind.
        height: Of the face above the ground, in m.
        terrain: `"water"`, `"country"`, `"city"` or, by default, `"suburbs"`.
        max_gap: The longest gap that is bridged, in s; six hours.
        latitude: Degrees north.
        longitude: Degrees east.
        timezone: The site's clock, such as `"Europe/Rome"` or `"-06:00"`.
        columns: Other names for a table's columns, such as `{ temp_air = "AirTemperature" }`.
        stamps: Whether a stamp is the `"end"` or `"start"` of its sunshine's interval, or an `"instant"`.
        day_first: Whether 01/02 is in February.
        wind_height: The anemometer's height in m; what the file says, or else 10.
    """

    weather: Annotated[Any, PlainValidator(_weather)]
    tilt: Real | None = None
    azimuth: Real
    absorptance: Real
    emissivity: Real
    albedo: Real = 0.2
    horizon: Annotated[Any, PlainValidator(_horizon)] = None
    convection: Annotated[Any, PlainValidator(_convection)] = None
    height: Real = FACE_HEIGHT
    terrain: Annotated[str, AfterValidator(_spelling)] | None = None
    max_gap: Real | None = None
    latitude: Real | None = None
    longitude: Real | None = None
    timezone: Annotated[Any, PlainValidator(_timezone)] = None
    columns: dict[str, str] | None = None
    stamps: str | None = None
    day_first: bool | None = None
    wind_height: Real | None = None


FACES: list[type[TomlTable]] = [DirichletTable, FluxTable, RobinTable, WeatherTable]


def _face(table: Any, info: ValidationInfo) -> TomlTable:
    conditions = "one of temperature, flux, h with ambient, or weather"
    if isinstance(table, dict) and "water" in table and table.keys() <= set(_PLACES):
        table = table | {"flux": 0.0}
    if not isinstance(table, dict) or not (own := table.keys() - set(_PLACES)):
        raise ValueError(f"must be a table with {conditions}")
    keys = [
        next(key for key in kind.model_fields if key in own)
        for kind in FACES
        if own & kind.model_fields.keys()
    ]
    if len(keys) > 1:
        raise ValueError(f"{' and '.join(keys)} are different conditions, and a face takes {conditions}")
    return _one_of(table, FACES, info)


def _placed(*allowed: str, needs_tilt: bool = False) -> Any:
    """A face that takes only some of the keys that say where it is."""

    def validate(table: Any, info: ValidationInfo) -> TomlTable:
        face = _face(table, info)
        if others := [key for key in face.given(*_PLACES) if key not in (*allowed, "cover")]:
            raise ValueError(f"takes no {others[0]}")
        if "weather" in table and ("tilt" in table) != needs_tilt:
            raise ValueError(
                "tilt is missing" if needs_tilt else "takes no tilt: each edge has that of its normal"
            )
        heights = ("elevation" in table) + ("elevation" in table.get("water", ()))
        if heights != ("water" in table and "elevation" in allowed):
            raise ValueError("give one elevation, in m, on a slab's face that has water, and none elsewhere")
        if "path" in allowed and (
            len(face.given("path", "circle")) > 1 or not face.given("path", "circle", "name")
        ):
            raise ValueError("give one of path and circle, or the name of a group of the mesh")
        return face

    return PlainValidator(validate)


class TimesTable(TomlTable, frozen=True):
    """`[output]`, which holds at most 100 million values.

    Attributes:
        times: s. By default, round steps: at least 48 in the run, and 96 in the shortest period, or 24 in a
            long run.
        time_step: s, in place of `times`.
    """

    times: Reals | None = None
    time_step: Step | None = None

    @model_validator(mode="after")
    def _one_way_each(self) -> Self:
        for axis in ("depth", "time"):
            if len(self.given(f"{axis}s", f"{axis}_step")) > 1:
                raise ValueError(f"give {axis}s or {axis}_step, not both")
        return self


class OutputTable(TimesTable, frozen=True):
    """A wall's `[output]`.

    Attributes:
        depths: m. By default about 41 a layer, and in a sweep only the surface.
        depth_step: m, in place of `depths`.
    """

    depths: Reals | None = None
    depth_step: Step | None = None


class ProbesTable(TimesTable, frozen=True):
    """A body's `[output]`.

    Attributes:
        points: Probes, in m. A point on the boundary is inside.
        names: One for each point.
        lines: Pairs of ends, for the mean and the equivalent linear gradient between them.
    """

    points: Points | None = None
    names: list[Name] | None = None
    lines: list[Points] | None = None

    @model_validator(mode="after")
    def _one_name_each(self) -> Self:
        if self.names is not None and not len(set(self.names)) == len(self.names) == len(self.points or ()):
            raise ValueError("names must give each of the points a name of its own")
        return self


class RunTable(TomlTable, frozen=True):
    """The top of the file, above the first table.

    Attributes:
        title: The heading of the report.
        duration: Seconds from t = 0. A body without one is steady.
        initial_temperature: °C, `"steady"` or `"periodic"`. A wall also takes `{ depths, temperatures }`, or
            a CSV of them, from face to face.
        spin_up: The initial temperature holds so many seconds before t = 0. Forcing must reach back that far.
        start: The site's clock at t = 0, such as `2023-07-15T07:00:00`. Weather and clock times need it.
    """

    title: str | None = None
    duration: Real | None = None
    initial_temperature: Annotated[Any, PlainValidator(_initial)] = None
    spin_up: Real = 0.0
    start: Annotated[Any, PlainValidator(_clock)] = None
    limits: LimitsTable = LimitsTable.model_construct()

    @model_validator(mode="after")
    def _clock_lasts(self) -> Self:
        if (
            self.start
            and (self.duration or 0) > (datetime.max - self.start.replace(tzinfo=None)).total_seconds()
        ):
            raise ValueError("duration runs past the year 9999; it is in seconds")
        return self


class CaseTable(RunTable, frozen=True):
    duration: Real
    initial_temperature: Annotated[Any, PlainValidator(_initial)]
    layers: Annotated[list[LayerTable], Field(min_length=1)]
    front: Annotated[Any, _placed("water", "elevation", needs_tilt=True)]
    back: Annotated[Any, _placed("water", "elevation", needs_tilt=True)]
    output: OutputTable | None = None

    @property
    def faces(self) -> dict[str, FaceTable]:
        return {"front": self.front, "back": self.back}


class BodyTable(RunTable, frozen=True):
    """The top of a body's file.

    Attributes:
        mesh: A file that meshio reads, such as Gmsh's. Its physical groups are the regions and boundaries.
        axisymmetric: Whether x is the radius.
        exposed: A face, for the outer edges that no boundary names or that wait for a later region. Without
            it they are insulated.
    """

    mesh: Annotated[Any, PlainValidator(_file)] = None
    axisymmetric: Annotated[bool, Field(strict=True)] = False
    regions: Annotated[list[RegionTable], Field(min_length=1)]
    boundaries: list[Annotated[Any, _placed("path", "circle", "name", "water")]] = []
    exposed: Annotated[Any, _placed()] = None
    contacts: list[ContactTable] = []
    schedule: ScheduleTable | None = None
    output: ProbesTable = ProbesTable.model_construct()

    @model_validator(mode="after")
    def _starts(self) -> Self:
        if self.duration is not None and self.initial_temperature is None:
            raise ValueError("initial_temperature is missing")
        if isinstance(self.initial_temperature, Path | ProfileTable):
            raise ValueError('a body\'s initial_temperature is a number, "steady" or "periodic"')
        if self.duration is None and (timed := self.output.given("times", "time_step")):
            raise ValueError(f"output.{next(iter(timed))} needs a duration; without one the body is steady")
        return self

    @property
    def faces(self) -> dict[str, FaceTable]:
        return {f"boundaries.{index}": face for index, face in enumerate(self.boundaries)} | self.given(
            "exposed"
        )


_CAUSES: dict[str, str] = {
    "missing": "{field} is missing",
    "float_type": "{field} must be a number, not {input!r:.60}",
    "finite_number": "{field} must be a finite number, not {input}",
    "greater_than": "{field} must be positive, not {input}",
    "list_type": "{field} must be a list, in [ ] or under [[ ]] headers",
    "too_short": "{field} is empty",
}


def validate(document: dict[str, Any], folder: Path) -> CaseTable | BodyTable:
    """Check a parsed case file, whose paths are relative to `folder`."""
    is_body = (
        isinstance(document, dict) and "layers" not in document and document.keys() & {"regions", "mesh"}
    )
    try:
        return (BodyTable if is_body else CaseTable).model_validate(document, context=folder)
    except pydantic.ValidationError as failure:
        error = failure.errors()[0]
    field = ".".join(map(str, error["loc"]))
    if error["type"] in _CAUSES:
        raise InputError(_CAUSES[error["type"]].format(field=field, input=error["input"]))
    cause = error["msg"].removeprefix("Value error, ")
    raise InputError(f"{field}: {cause}" if field else cause)


def as_document(value: Any, folder: Path | None = None) -> Any:
    """The inverse of `validate`. Paths are relative to `folder` if they can be, and otherwise absolute."""
    if isinstance(value, TomlTable):
        return {key: as_document(item, folder) for key, item in value.given().items()}
    if isinstance(value, list):
        return [as_document(item, folder) for item in value]
    if isinstance(value, Path):
        same_drive = folder is not None and value.drive == folder.drive
        return Path(os.path.relpath(value, folder) if same_drive else value).as_posix()
    return value
