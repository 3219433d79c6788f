"""From the tables of a case file to a `Slab` or a `Body`, and from a method's name to a solver."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from thermojax.cases import schema
from thermojax.cases.data import read_forcing, read_profile
from thermojax.cases.schema import suggestion
from thermojax.conduction.exact import Exact
from thermojax.conduction.faces import Cover, Covered, Dirichlet, Face, Flux, Robin
from thermojax.conduction.finite_volume import FiniteVolume
from thermojax.conduction.forcing import Decay, Sampled, Sinusoid
from thermojax.conduction.laws import Freezing, Hydration, Law, MeasuredHydration, Pipes
from thermojax.conduction.materials import MATERIALS, LinearConductivity, Material
from thermojax.conduction.slab import Contact, Layer, Profile, Slab
from thermojax.conduction.solution import Solver
from thermojax.conduction.solve import best_solver
from thermojax.conduction.water import Bofang, Water, submerged
from thermojax.conduction.weather.face import Convection
from thermojax.errors import InputError, naming
from thermojax.progress import Progress, silent

if TYPE_CHECKING:
    from thermojax.conduction.body import Body

# Calls a reader, or recalls what it gave for the same arguments.
Load = Callable[..., Any]

# These tables have the fields of the node that they describe.
_NODES: dict[type[schema.TomlTable], Callable[..., Any]] = {
    schema.SinusoidTable: Sinusoid,
    schema.DecayTable: Decay,
    schema.SamplesTable: Sampled,
    schema.ConductivityTable: LinearConductivity,
    schema.ConvectionTable: Convection,
    schema.ProfileTable: Profile,
    schema.BofangTable: Bofang,
    schema.DirichletTable: Dirichlet,
    schema.FluxTable: Flux,
    schema.RobinTable: Robin,
}
_FORCING_UNITS = {"temperature": "°C", "ambient": "°C", "h": "W/m²K", "source": "W/m³"}
_FORCING_UNITS |= {"flux": "W/m²", "absorbed_flux": "W/m²", "level": "m", "temperatures": "°C"}


def build_slab(case: schema.CaseTable, load: Load) -> Slab:
    start, read = case.initial_temperature, partial(load, read_forcing, start=case.start)
    with naming("initial_temperature"):
        start = load(read_profile, start) if isinstance(start, Path) else _node(start, read)
    layers = []
    for index, layer in enumerate(case.layers):
        with naming(f"layers.{index}"):
            layers.append(_layer(layer, read))
    faces = []
    for side, table in case.faces.items():
        with naming(side):
            face, water = _condition(table, case, load)
            if water is not None and table.water is not None:
                elevation: Any = table.water.elevation if table.elevation is None else table.elevation
                face = submerged(face, water, elevation, case.duration, case.spin_up)
            faces.append(face)
    return Slab(layers, faces[0], faces[1], start, case.duration, case.spin_up)


def build_body(case: schema.BodyTable, load: Load) -> "Body":
    from thermojax.conduction.body import Body, Boundary, Circle, Interface, MeshFile, Region

    def outline(value: Any) -> Any:
        return Circle(**dict(value)) if isinstance(value, schema.CircleTable) else value

    read, regions, boundaries, contacts = partial(load, read_forcing, start=case.start), [], [], []
    for index, region in enumerate(case.regions):
        with naming(f"regions.{index}"):
            shape: Any = region.name or str(index), region.polygon
            holes, own = (
                [outline(hole) for hole in region.holes],
                _fields(region.given("source", "angle"), read),
            )
            regions.append(
                Region(
                    shape[0],
                    shape[1],
                    _material(region, read),
                    holes,
                    **own,
                    **_placing(region, case.schedule),
                )
            )
    for index, table in enumerate(case.boundaries):
        with naming(f"boundaries.{index}"):
            path = outline(table.path or table.circle or table.name)
            boundaries.append(Boundary(path, *_condition(table, case, load), table.name or ""))
    for index, contact in enumerate(case.contacts):
        with naming(f"contacts.{index}"):
            contacts.append(Interface(**dict(contact)))
    with naming("exposed"):
        exposed = case.exposed and _condition(case.exposed, case, load)[0]
    with naming(case.mesh):
        mesh = case.mesh and load(MeshFile.of, case.mesh)
    start = "steady" if case.initial_temperature is None else case.initial_temperature
    return Body(
        regions, boundaries, start, case.duration, case.spin_up, exposed, contacts, mesh, case.axisymmetric
    )


def _condition(table: schema.FaceTable, case: schema.RunTable, load: Load) -> tuple[Face, Water | None]:
    read = partial(load, read_forcing, start=case.start)
    if isinstance(table, schema.WeatherTable):
        face = _weather_face(table, case, load)
    else:
        face = _NODES[type(table)](**_fields(table.condition(), read))
    if table.cover is not None:
        with naming("cover"):
            face = Covered(face, Cover(**table.cover.given()))
    if table.water is None:
        return face, None
    with naming("water"):
        temperatures = [
            _fields({"temperatures": one}, read)["temperatures"] for one in table.water.temperatures
        ]
        return face, Water(
            **_fields(table.water.given("level", "h", "depths", "bofang"), read), temperatures=temperatures
        )


def _node(value: Any, read: Load, key: str = "", summed: bool = False) -> Any:
    """`read` gives the forcing in a file."""
    if isinstance(value, list):
        return [_node(term, read, key, len(value) > 1) for term in value]
    if isinstance(value, Path):
        return read(value, _FORCING_UNITS[key], summed=summed)
    if isinstance(value, schema.ColumnTable):
        return read(value.file, _FORCING_UNITS[key], summed=summed, name=value.column)
    if isinstance(value, schema.TomlTable):
        return _NODES[type(value)](**_fields(dict(value), read))
    return value


def _fields(table: dict[str, Any], read: Load) -> dict[str, Any]:
    nodes = {}
    for key, value in table.items():
        with naming(key):
            nodes[key] = _node(value, read, key)
    return nodes


def _layer(layer: schema.LayerTable, read: Load) -> Layer | Contact:
    if layer.resistance is not None:
        return Contact(layer.resistance)
    return Layer(layer.thickness, _material(layer, read), **_fields(layer.given("source"), read))


def _material(solid: schema.SolidTable, read: Load) -> Any:
    own = _fields(solid.given(*schema.SOLID_KEYS, *schema.CAVITY_KEYS), read)
    material: Any = Material(**own) if solid.material is None else MATERIALS[solid.material].replace(**own)
    laws: list[Law] = []
    with naming("hydration"):
        laws += [_hydration(solid.hydration, material, read)] if solid.hydration else []
    with naming("freezing"):
        laws += [Freezing(**dict(solid.freezing))] if solid.freezing else material.laws
    with naming("pipes"):
        laws += [Pipes(**_fields(solid.pipes.given(), read))] if solid.pipes else []
    return material.with_laws(*laws) if laws else material


def _hydration(table: schema.HydrationTable, material: Material, read: Load) -> Law:
    own = table.given("heat", "tau", "beta", "activation_energy", "age")
    if table.cement is not None:
        return Hydration.of_cement(table.cement, **table.given("content", "water_ratio")).replace(**own)
    if table.calorimeter is not None:
        curve = read(table.calorimeter, "W/kg", summed=False)
        return MeasuredHydration.calorimeter(
            curve.times, curve.values, **table.given("content", "temperature"), **own
        )
    if table.adiabatic is not None:
        curve = read(table.adiabatic, "°C", summed=False)
        return MeasuredHydration.adiabatic(curve.times, curve.values, material.heat_capacity, **own)
    return Hydration(**own)


def _placing(region: schema.RegionTable, schedule: schema.ScheduleTable | None) -> dict[str, Any]:
    own = region.given("placed", "placing_temperature")
    if region.lift is None:
        return own
    if schedule is None or "placed" in own:
        raise InputError("lift needs a [schedule] with its interval, and takes no placed")
    return {"placed": region.lift * schedule.interval, **schedule.given("placing_temperature")} | own


def _weather_face(face: schema.WeatherTable, case: schema.RunTable, load: Load) -> Face:
    # Imported here, since pandas and pvlib take longer to load than most cases take to solve.
    from thermojax.conduction.weather import read_horizon, weather_face

    if case.duration is None:
        raise InputError("weather needs a duration")
    if case.start is None:
        raise InputError(
            "weather needs start, the site's clock at t = 0, such as start = 2023-07-15T07:00:00"
        )
    weather = load_weather(face, load)
    horizon = load(read_horizon, face.horizon) if isinstance(face.horizon, Path) else face.horizon
    surface = face.given(
        "tilt", "azimuth", "absorptance", "emissivity", "convection", "max_gap", "height", "terrain"
    )
    run: dict[str, Any] = {"start": case.start, "duration": case.duration, "spin_up": case.spin_up}
    return weather_face(weather, albedo=face.albedo, horizon=horizon, **run, **_fields(surface, load))


def load_weather(face: schema.WeatherTable, load: Load) -> Any:
    """The `Weather` that a face stands in."""
    reading = face.given("latitude", "longitude", "timezone", "stamps", "day_first", "wind_height")
    return load(_read_weather, face.weather, tuple((face.columns or {}).items()), **reading)


def _read_weather(path: Path | str, columns: tuple[tuple[str, str], ...], **options: Any) -> Any:
    import pvlib

    from thermojax.conduction.weather import read_weather

    if isinstance(path, str):
        path = Path(pvlib.__file__).parent / "data" / path.removeprefix(schema.PVLIB)
    return read_weather(path, columns=dict(columns), **options)


def choose_solver(
    method: str | Solver,
    slab: Any,
    seed: int = 0,
    progress: Progress = silent,
    tolerance: float | None = None,
) -> Any:
    is_body = not isinstance(slab, Slab)
    if is_body and not (
        method in ("auto", "fe", "pinn") or hasattr(method, "solve_slab") or hasattr(method, "solve_body")
    ):
        raise InputError(f"a body's method is auto, fe or pinn, not {method}")
    if method == "fe" or (method == "auto" and (is_body or hasattr(best_solver(slab), "solve_slab"))):
        from thermojax.conduction.finite_element import FiniteElement

        return FiniteElement(FiniteElement.tolerance if tolerance is None else tolerance, progress=progress)
    if tolerance is not None and method != "pinn":
        raise InputError("tolerance is the PINN's relative error, so it needs the method pinn")
    match method:
        case "auto":
            return best_solver(slab)
        case "exact":
            return Exact()
        case "fv":
            return FiniteVolume()
        case "pinn":
            from thermojax.pinn.mspinn import MSPINN

            return MSPINN(tolerance, seed, callbacks=(lambda state: progress(*_training(state)),))
        case str():
            raise InputError(
                f"no method is called '{method}'; {suggestion(method, ('auto', 'exact', 'fv', 'pinn'))}"
            )
    return method


def _training(state: Any) -> tuple[str, float | None]:
    doing = f"step {state.step}, loss {state.loss:.1e}"
    if state.windows == 1:
        return f"Training: {doing}", None
    return f"Training window {state.window + 1} of {state.windows}: {doing}", state.window / state.windows
