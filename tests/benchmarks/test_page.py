import json
import shutil

import pytest

from benchmarks import records
from benchmarks.page.comparisons import Contest, decide
from benchmarks.page.numbers import written
from benchmarks.page.rendering import PAGE, render, write_page
from benchmarks.page.tables import Column, Recorded
from thermojax.errors import InputError


@pytest.fixture
def race(tmp_path):
    rows = [
        ("wall", "thermojax", {"warm_s": 0.002, "error_k": 1e-5}),
        ("wall", "peer, coarse", {"warm_s": 0.001, "error_k": 0.1}),
        ("wall", "peer, fine", {"warm_s": 0.5, "error_k": 1e-5}),
        ("roof", "thermojax", {"warm_s": 12.3}),
    ]
    rows = [dict(zip(("task", "tool", "figures"), row, strict=True)) for row in rows]
    (path := tmp_path / "race.json").write_text(json.dumps({"quick": False, "rows": rows}))
    return Recorded(path)


def test_the_page_is_what_the_records_give(tmp_path):
    write_page(tmp_path / PAGE.name)
    made = (tmp_path / PAGE.name).read_text("utf-8")
    assert made == PAGE.read_text("utf-8"), "run python -m benchmarks --page"
    assert [(PAGE.parent / plot.name).exists() for plot in tmp_path.glob("*.png")] == [True] * 3


def test_the_page_names_every_recorded_benchmark():
    text = PAGE.read_text("utf-8")
    assert [path.stem for path in records.RECORDED.glob("*/*.json") if f"`{path.stem}`" not in text] == []


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("pavement", '"bias_k"', '"other"', "pavement.json: no row has 'bias_k'"),
        ("hot_spots", '"warm_s"', '"other"', "hot_spots.json: no row .* has 'warm_s'"),
        ("boxes", '"quick": false', '"quick": true', "boxes.json: a --quick run"),
        ("boxes", '"platform": "cpu"', '"platform": "gpu"', "boxes: there is no record from a CPU"),
    ],
)
def test_a_missing_figure_is_an_error(tmp_path, name, old, new, cause):
    path = shutil.copytree(records.RECORDED, tmp_path / "recorded") / "cpu" / f"{name}.json"
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(InputError, match=cause):
        render(tmp_path / "recorded")


@pytest.mark.parametrize(("within", "ratio"), [(None, 0.5), (0.2, 0.5), (0.01, 250), ("ours", 250)])
def test_the_best_peer_is_the_fastest_that_is_accurate_enough(race, within, ratio):
    assert decide(Contest("", "race", "wall", within=within), race).ratio == pytest.approx(ratio)


def test_tables_by_row_and_by_task(race):
    columns = {"Error": "error_k", "Compiling": Column("compile_s", optional=True)}
    assert race.table(columns, tool="peer*").splitlines() == [
        "| Tool | Error |",
        "|---|---|",
        "| peer, coarse | 0.1 K |",
        "| peer, fine | 1e-5 K |",
    ]
    columns = {"Ours": Column("warm_s", "thermojax"), "Peer": Column("warm_s", "peer*")}
    assert race.table(columns, by="task").splitlines()[2:] == ["| wall | 2 ms | 1 ms |", "| roof | 12 s | |"]
    with pytest.raises(InputError, match="several rows"):
        race.figure("error_k")


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("warm_s", 0.000586, "0.59 ms"),
        ("case_us", 0.011, "0.011 µs"),
        ("time_ms", 174.2, "0.17 s"),
        ("compile_s", 0.0, "0 s"),
        ("lead_s", None, "never"),
        ("frames_per_s", 2071.3, "2,070"),
        ("bias_k", -3.2987, "−3.30 K"),
        ("error_k", 9.99e-5, "1e-4 K"),
        ("pairs", 358486, "358,486"),
        ("iou_pct", 99.97, "100%"),
    ],
)
def test_figures_are_written_with_their_units(name, value, text):
    assert written(name, value) == text
