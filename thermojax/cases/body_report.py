"""What `thermojax solve` writes of a body: its report, its tables, and its field for ParaView."""

import io
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from matplotlib.collections import LineCollection, PolyCollection

from thermojax.cases.bodies import SolvedBody
from thermojax.cases.pages import (
    TEMPERATURE,
    add_findings,
    describe,
    finding_headlines,
    moment,
    subtitle,
    time_columns,
)
from thermojax.cases.stored import write_solution
from thermojax.conduction.geometry.simplices import Geometry
from thermojax.files.tables import write_table
from thermojax.report import plots
from thermojax.report.fields import Raster
from thermojax.report.page import Page
from thermojax.report.sections import add_rows
from thermojax.workflow.result import Result

_MOST_CURVES, _MOST_POINTS = 14, 3000
_METHODS = {"fe": "finite elements", "pinn": "multi-subnet PINN"}


def body_result(solved: SolvedBody) -> Result:
    case, solution, clock = solved.case, solved.solution, time_columns(solved.case, solved.times)
    statistics, flows = solution.statistics, solution.heat_flow(solved.times)
    probes = {
        f"{name} (°C)": values for name, values in zip(case.probes, solved.stored.temperature.T, strict=False)
    }
    headlines = {"Method": f"{_METHODS[solution.method]}, {statistics['unknowns']:,} unknowns"}
    headlines |= finding_headlines(case, solved.findings)
    if np.isfinite(solved.probes).any():
        for word, index in (
            ("Warmest", np.nanargmax(solved.probes)),
            ("Coolest", np.nanargmin(solved.probes)),
        ):
            row, column = divmod(index, len(case.probes))
            when = "" if case.body.is_steady else f" at {moment(case, solution.times[row])}"
            headlines[f"{word} probe, {list(case.probes)[column]}{when}"] = (
                f"{solved.probes[row, column]:.2f} °C"
            )
    return Result(
        case.title,
        headlines
        | {
            "Estimated error": f"{statistics['error_estimate']:.2g} K",
            "Solved in": f"{solved.seconds:.3g} s",
        },
        solved.results(),
        subtitle=subtitle(case, "Heat conduction"),
        sections=lambda page: _sections(page, solved),
        files={
            "solution.h5": lambda path: write_solution(path, solved.stored),
            "probes.csv": lambda path: write_table(path, clock | probes | solved.across()),
            "heat_flow.csv": lambda path: write_table(
                path, clock | {f"{name} ({_unit(solved, 'W')})": flow for name, flow in flows.items()}
            ),
            "field.xdmf": lambda path: _write_xdmf(path, solved),
        },
    )


def _unit(solved: SolvedBody, whole: str) -> str:
    return whole if solved.case.body.dimensions == 3 or solved.case.body.axisymmetric else f"{whole}/m"


def _write_xdmf(path: Path, solved: SolvedBody) -> None:
    """The field at each of `frames` on one mesh. Its arrays go into an HDF5 file beside it."""
    space, heavy = solved.solution.resolution.spaces[-1], path.with_suffix(".h5")
    with h5py.File(content := io.BytesIO(), "w") as file:

        def item(name: str, values: np.ndarray) -> str:
            file[name] = values
            kind = (
                f'DataType="{"Int" if values.dtype.kind == "i" else "Float"}" Precision="{values.itemsize}"'
            )
            shape = " ".join(map(str, values.shape))
            return f'<DataItem {kind} Dimensions="{shape}" Format="HDF">{heavy.name}:/{name}</DataItem>'

        axes, cells = ("XY", "Triangle") if space.mesh.dimensions == 2 else ("XYZ", "Tetrahedron")
        region = space.mesh.region.repeat(len(space.simplices) // len(space.mesh.cells)).astype(np.int32)
        mesh = (
            f'<Geometry GeometryType="{axes}">{item("points", space.nodes)}</Geometry>'
            f'<Topology TopologyType="{cells}" '
            f'NumberOfElements="{len(region)}">{item("cells", space.simplices)}</Topology>'
            '<Attribute Name="region" AttributeType="Scalar" '
            f'Center="Cell">{item("region", region)}</Attribute>'
        )
        grids = [
            f'<Grid GridType="Uniform"><Time Value="{float(t)}"/>{mesh}'
            '<Attribute Name="temperature" AttributeType="Scalar" Center="Node">'
            f"{item(f'temperature{index}', solved.solution.field(t).astype(np.float32))}</Attribute></Grid>\n"
            for index, t in enumerate(solved.frames)
        ]
    heavy.write_bytes(content.getbuffer())
    series = f'<Grid GridType="Collection" CollectionType="Temporal">\n{"".join(grids)}</Grid>'
    path.write_text(f'<Xdmf Version="3.0"><Domain>{series}</Domain></Xdmf>\n', "utf-8")


def _sections(page: Page, solved: SolvedBody) -> None:
    page.heading("Temperature")
    views = _views(solved.solution.resolution.mesh)
    rasters = [_field(page, solved, *view) for view in views]
    add_findings(page, solved.case, solved.findings)
    if solved.case.probes:
        _probes(page, solved)
    if solved.case.table.output.lines:
        _lines(page, solved)
    _heat(page, solved)
    page.heading("Mesh and accuracy")
    figure = rasters[0].axes(_labels(solved))[0]
    nearest = list(views[0][0][-50_000:])  # filled, so that they hide those behind
    figure.axes[0].add_collection(PolyCollection(nearest, fc="white", ec="#333333", lw=0.25))
    whose = "" if solved.solution.method == "fe" else " that the PINN was checked against"
    page.figure(
        figure, f"The cells{whose}, with elements of order {solved.solution.resolution.spaces[-1].order}."
    )
    rows = [[key.replace("_", " "), value] for key, value in solved.solution.statistics.items()]
    page.table(["Solver's statistic", "Value"], rows)
    describe(page, solved.case)


def _views(mesh: Geometry) -> list[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]]:
    """Triangles as drawn, their cells, their corners among the cells' vertices, and the direction of view."""
    if mesh.dimensions == 2:
        count = len(mesh.cells)
        return [(mesh.points[mesh.cells], np.arange(count), np.tile(np.arange(3), (count, 1)), None)]
    (cell, opposite), normals, views = mesh.owners(), mesh.normals(), []
    across = np.linalg.eigh(np.cov(mesh.points[:, :2].T))[1] @ [0.9, 0.436]  # askew, to show the ends
    for side in (across, -across):
        towards = np.array([*0.94 * side, 0.34])
        right = np.array([-side[1], side[0], 0])
        (shown,) = np.nonzero(normals @ towards > 0)
        shown = shown[np.argsort(mesh.points[mesh.facets[shown]].mean(1) @ towards)]
        corners = mesh.points[mesh.facets[shown]] @ np.c_[right, np.cross(towards, right)]
        views.append((corners, cell[shown], np.arange(3) + (np.arange(3) >= opposite[shown, None]), towards))
    return list(views)


def _labels(solved: SolvedBody) -> tuple[str, str]:
    body = solved.case.body
    return (
        ("Across the view (m)", "Up the view (m)")
        if body.dimensions == 3
        else ("r (m)", "z (m)")
        if body.axisymmetric
        else ("x (m)", "y (m)")
    )


def _field(
    page: Page, solved: SolvedBody, corners: np.ndarray, cells: np.ndarray, vertices: np.ndarray, towards: Any
) -> Raster:
    case, space, raster = solved.case, solved.solution.resolution.spaces[-1], Raster.of(corners)
    barycentric = np.zeros((len(raster.triangle), space.mesh.dimensions + 1))
    np.put_along_axis(barycentric, vertices[raster.triangle], raster.barycentric, 1)
    to_pixels = space.probes(cells[raster.triangle], barycentric).matrix(space.count)
    values = (to_pixels @ solved.solution.field(solved.seasons).T).T
    low, high = np.nanmin(values) - 0.005, np.nanmax(values) + 0.005
    frames = {
        moment(case, t): raster.png(own, low, high) for t, own in zip(solved.seasons, values, strict=True)
    }
    figure, box = raster.axes(_labels(solved), (low, high))
    axes, mesh = figure.axes[0], space.mesh
    if towards is None:
        outline = np.r_[mesh.facets, mesh.interfaces()]
        axes.add_collection(LineCollection(list(mesh.points[outline]), colors="#222222", linewidths=0.7))
        labels = case.table.output.names or map(str, range(len(case.probes)))
        for label, point in zip(labels, list(case.probes.values())[:100], strict=False):
            axes.plot(*point, "k.", markersize=3, clip_on=False)
            axes.annotate(label, (point[0], point[1]), xytext=(3, 2), textcoords="offset points", fontsize=6)
        for line in case.table.output.lines or ():
            axes.plot(*np.transpose(line), "k:", linewidth=0.8)
    seen = (
        "The section."
        if towards is None
        else f"The surface, seen from the direction {(towards.round(2) + 0).tolist()}."
    )
    page.slider(figure, box, frames, f"{seen} ParaView opens the whole field from field.xdmf.")
    return raster


def _curves(page: Page, times: np.ndarray, label: str, series: dict[str, np.ndarray], caption: str) -> None:
    if len(times) > 1:
        rows = np.argsort(times)[plots.spread(len(times), _MOST_POINTS)]
        shown = {name: values[rows] for name, values in list(series.items())[:_MOST_CURVES]}
        page.figure(plots.curves(plots.time_axis(times[rows]), label, shown), caption)


def _probes(page: Page, solved: SolvedBody) -> None:
    page.heading("Probes")
    series = dict(zip(solved.case.probes, solved.probes.T, strict=True))
    _curves(
        page,
        solved.solution.times,
        TEMPERATURE,
        series,
        "The first probes. probes.csv has all, at the output times.",
    )
    rows = [[one["name"], one["min_c"], one["max_c"], one["final_c"]] for one in solved.results()["probes"]]
    if solved.case.body.is_steady:
        add_rows(page, ["Probe", TEMPERATURE], [row[:2] for row in rows])
    else:
        add_rows(page, ["Probe", "Coolest (°C)", "Warmest (°C)", "Final (°C)"], rows)


def _lines(page: Page, solved: SolvedBody) -> None:
    page.heading("Across the thickness")
    lines, (mean, gradient) = solved.case.table.output.lines or [], solved.solution.across(t=solved.times)
    mean, gradient = (np.round(np.asarray(values), 6) + 0.0 for values in (mean, gradient))  # drops noise
    for label, values, caption in (
        ("Mean (°C)", mean, "The mean temperature along each line."),
        (
            "Gradient (K/m)",
            gradient,
            "The equivalent linear gradient, from each line's first end to its second.",
        ),
    ):
        _curves(page, solved.times, label, {f"Line {i}": own for i, own in enumerate(values.T)}, caption)
    rows = [
        [
            f"{i}: {line[0]} to {line[1]}",
            *(extreme(values[:, i]) for values in (mean, gradient) for extreme in (np.min, np.max)),
        ]
        for i, line in enumerate(lines)
    ]
    add_rows(page, ["Line", "Mean from (°C)", "to", "Gradient from (K/m)", "to"], rows)


def _heat(page: Page, solved: SolvedBody) -> None:
    solution, body = solved.solution, solved.case.body
    page.heading("Heat flow")
    flows = {name: flow for name, flow in solution.heat_flow(solved.times).items() if flow.any()}
    times = np.unique(solved.times)
    heat = solution.heat(times)
    series = {name: np.diff(heat[name]) / np.diff(times) for name in flows}
    caption = "Into the body, as the mean from each output time to the next."
    _curves(page, times[1:] if flows else times[:0], f"Heat flow ({_unit(solved, 'W')})", series, caption)
    final, total = solution.heat_flow(body.end), solution.heat(body.end)
    header = ["Through", f"Final flow in ({_unit(solved, 'W')})", f"Heat gained ({_unit(solved, 'MJ')})"]
    rows = [
        [name, final.get(name), total[name] / 1e6]
        for name in [*flows, "stored"][: len(flows) + (not body.is_steady)]
    ]
    add_rows(page, header[: 3 - body.is_steady], [row[: 3 - body.is_steady] for row in rows])
