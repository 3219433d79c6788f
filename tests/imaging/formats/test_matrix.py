import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thermojax.errors import InputError
from thermojax.imaging import frames, read

VALUES = np.random.default_rng(0).normal(22, 1, (16, 10)).round(2)


def lines(values=VALUES, separator=",", cell="{:.2f}"):
    return [separator.join(cell.format(value) for value in row) for row in values]


def numbered(rows):
    return [f"{number},{row}" for number, row in enumerate(rows, 1)]


ROWS = lines()
HEADER = ",".join(map(str, range(1, 11)))


@pytest.fixture
def save(tmp_path):
    def save(rows, encoding="utf-8", end="\n"):
        (tmp_path / "a.csv").write_bytes(("\n".join(rows) + end).encode(encoding))
        return tmp_path / "a.csv"

    return save


@settings(max_examples=150)
@given(
    shape=st.tuples(st.integers(2, 12), st.integers(3, 12)),
    dialect=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", " .", "|."]),
    decimals=st.integers(1, 3),
    unit=st.sampled_from("CFK"),
    in_cells=st.booleans(),
    axes=st.sampled_from(["", "rows", "columns", "rows columns"]),
    start=st.integers(0, 1),
    ending=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_every_way_of_saving(save, shape, dialect, decimals, unit, in_cells, axes, start, ending, encoding):
    separator, mark = dialect
    celsius = np.random.default_rng(shape).uniform(-30, 140, shape)
    values = {"C": celsius, "F": celsius * 1.8 + 32, "K": celsius + 273.15}[unit]
    symbol = "K" if unit == "K" else "°" + unit
    table = [[f"{v:.{decimals}f}".replace(".", mark) + symbol * in_cells for v in row] for row in values]
    if "rows" in axes:
        table = [[str(number), *row] for number, row in enumerate(table, start)]
    if "columns" in axes:
        table.insert(0, [""] * ("rows" in axes) + [str(start + column) for column in range(shape[1])])
    title = "Boiler 2" if in_cells else f"All temperatures in {symbol}."
    rows = [title, "", *(separator.join(row) + separator * ending + "\r" * ending for row in table)]
    np.testing.assert_allclose(read(save(rows, encoding)).temperature, celsius, atol=0.51 / 10**decimals)


@pytest.mark.parametrize(
    "rows",
    [
        [r"File:,F:\Kelvin\IR_1.jpg", "", "Frame 1," + ROWS[0], *("," + row for row in ROWS[1:])],
        ["Parameters:,Emissivity:,0.95", ",Refl. temp.:,20.0 °C", ",Distance:,1.0,m", "", "Frame 1", *ROWS],
        ["Operator: Kelvin", "NETD,0.05 K", "Phase C", "Hot spot in C phase", "2024-05-06 10:00", *ROWS],
        ["Title,,,,,,,,,", ",,,,,,,,,", *ROWS[:3], "", *ROWS[3:], ",,,,,,,,,", "Exported by,me"],
        ["10,16", *ROWS],
        ["sep=;", *(row.replace(".", ",") for row in lines(separator=";"))],
        lines(cell='"{:.2f}"'),
        [row.replace(".", ",") for row in lines(cell='"{:.2f}"')],
        [row.replace(".", ",") for row in lines(separator=" ")],
        lines(separator="", cell="{:9.2f}"),
        lines(cell="{:.18e}"),
        lines(separator=", ", cell="{:.2f} ℃"),
        [",," + row for row in ROWS],
        ["y/x," + HEADER, *numbered(ROWS)],
        ["," + lines([range(1, 11)])[0], *lines(np.c_[1:17, VALUES])],
        ["," + HEADER.replace("1,", "NaN,"), *numbered(ROWS)],
        [",," + HEADER, *(",," + row for row in ROWS)],
        ["0," + HEADER, *numbered(ROWS)],
        ['"",' + ",".join(f'"V{n}"' for n in range(1, 11)), *numbered(ROWS)],
        [f"Row {row}" for row in numbered(ROWS)],
        ["Temperature (F)", *lines(VALUES * 1.8 + 32, cell="{:.3f}")],
        ["Units:,Kelvin", *lines(VALUES + 273.15)],
    ],
)
def test_exports(save, rows):
    np.testing.assert_allclose(read(save(rows)).temperature, VALUES, atol=1e-4)


def test_whole_degrees_that_count_up_are_pixels(save):
    for values in (np.arange(120).reshape(10, 12), np.add.outer(np.arange(9), np.arange(20, 30))):
        np.testing.assert_array_equal(read(save(lines(values, cell="{}"))).temperature, values)


def test_frames(save):
    recording = frames(save(["Frame 1", *ROWS, "", "Frame 2", "Time,0.1 s", *lines(VALUES + 1)]))
    np.testing.assert_allclose([frame.temperature for frame in recording], [VALUES, VALUES + 1], atol=1e-4)


def test_unknown_pixels(save):
    frame = read(save([",1.5,NaN", "2.5,-9999,3.5", "#N/A,4.5,9999"]))
    np.testing.assert_array_equal(frame.valid, [[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    assert frame.notes[1:] == ("5 of the cells hold no temperature",)


def test_options(save):
    kelvin = save(lines(VALUES + 273.15))
    np.testing.assert_allclose(read(kelvin, unit="kelvin").temperature, VALUES, atol=1e-4)
    np.testing.assert_allclose(read(kelvin, unit="°C").temperature, VALUES + 273.15, atol=1e-4)
    counts = save(lines(VALUES * 100 + 27315, cell="{:.0f}"))
    np.testing.assert_allclose(read(counts, scale=0.01, unit="K").temperature, VALUES, atol=1e-4)
    with pytest.raises(InputError, match="in °F, but the unit given is K"):
        read(save(["in °F", *ROWS]), unit="K")


@pytest.mark.parametrize(
    "rows, cause",
    [
        (lines(VALUES + 273), "look like kelvin.*--unit K"),
        (lines(VALUES * 400), "counts.*--scale"),
        (["Unit: K", *ROWS], "about -251 °C"),
        (["in °C", "in °F", *ROWS], "both °C and °F"),
        ([*ROWS[:4], ROWS[4][:-6], *ROWS[5:]], "line 5: 9 cells where other rows have 10"),
        ([ROWS[0] + ",1.00", *ROWS[1:]], "line 1: 11 cells"),
        (["10,17", *ROWS], "line 1: 2 cells"),
        ([ROWS[0][:11], *ROWS[1:]], "line 1: 2 cells"),
        (["oops" + ROWS[0][5:], *ROWS[1:]], "line 1, column 1: 'oops' is not"),
        ([*ROWS, ROWS[0][:-5] + "2_0"], "line 17, column 10: '2_0' is not"),
        ([*ROWS, ",".join(["#VALUE!"] * 10)], "line 17, column 1"),
        ([*ROWS[:4], "Page 2", *ROWS[4:]], "line 5, column 1: 'Page 2'"),
        (["," + HEADER, *numbered(ROWS)[:5], *numbered(ROWS)[6:]], "line 7: row 7 follows row 5"),
        (["," + HEADER + ",11,12", *numbered(ROWS)], "10 values under 12"),
        (["Frame 1", *ROWS, "Frame 2", *ROWS[:5]], "frame 2 has"),
        (["Frame 1", *ROWS, "Frame 2"], "line 18: the frame has no rows"),
        ([*ROWS, "", *ROWS], "equal blocks"),
        ([row.replace(".", ",") for row in ROWS], "both separator and decimal mark"),
        (["x,y,T", "0,0,21.5", "0,1,21.6", "1,0,21.7"], "named columns"),
        (["A note of 1, 2 or more words"], "no matrix"),
        (ROWS[:1], "two rows"),
    ],
)
def test_refused(save, rows, cause):
    with pytest.raises(InputError, match=cause):
        read(save(rows))


@pytest.mark.parametrize(
    "title",
    [
        *("Temp F", "TempF", "Temperature_F", "temp_degF", "TemperatureUnit,F", "Scale: F", "Einheit;F"),
        *("Temperatur in Grad F", "Temp. (oF)", "Temp (*F)", "Temperatures in °F from IR_0012.jpg"),
        r"C:\data\IR1.is2 (°F)",
    ],
)
def test_a_title_that_states_fahrenheit(save, title):
    frame = read(save([title, *lines(VALUES * 1.8 + 32, cell="{:.3f}")]))
    np.testing.assert_allclose(frame.temperature, VALUES, atol=1e-4)
    assert "Converted from °F" in frame.notes[0]


@pytest.mark.parametrize(
    "title",
    ["Panel (F)", "Hotspot in F", "Fuse in F block north", "Ambient,68 °F", "Limit (°F),68", "Unit F"],
)
def test_a_doubtful_title_needs_the_unit(save, title):
    with pytest.raises(InputError, match=r"line 1.*give --unit"):
        read(save([title, *ROWS]))
    np.testing.assert_allclose(read(save([title, *ROWS]), unit="C").temperature, VALUES, atol=1e-4)
    assert read(save([title, "Temperatures in °C", *ROWS])).notes == ()


def test_an_assumed_unit_is_noted(save):
    assert "°C was assumed" in read(save(["Temp of wall", *ROWS])).notes[0]


@pytest.mark.parametrize("low, high", [(1, 254), (40, 374)])
def test_whole_numbers_of_a_wide_span_need_a_unit_or_scale(save, low, high):
    path = save(lines(np.linspace(low, high, 99).reshape(11, 9), cell="{:.0f}"))
    with pytest.raises(InputError, match=r"whole numbers.*--unit.*--scale"):
        read(path)
    assert read(path, unit="C").temperature.max() == high
    assert read(path, scale=0.1).temperature.max() == pytest.approx(high / 10)


def test_a_last_line_needs_no_end_but_all_its_cells(save):
    assert read(save([*ROWS[:-1], ROWS[-1][:-3]], end="")).shape == VALUES.shape
    with pytest.raises(InputError, match="line 16"):
        read(save([*ROWS[:-1], ROWS[-1][:-7]], end=""))


@settings(max_examples=200)
@given(st.text('12.,;\t\n "-eK°xF', max_size=40), st.integers(0, 40))
def test_any_text_is_read_or_refused(save, text, at):
    good = "1.5,2.5,3.5\n4.5,5.5,6.5\n"
    try:
        assert min(read(save([good[:at] + text + good[at:]])).shape) >= 2
    except InputError as error:
        assert "a.csv" in str(error)


def test_real_exports(real_data):
    fluke = read(real_data / "cameras/fluke_smartview.csv").temperature
    assert (*fluke.shape, fluke.min(), fluke.max()) == pytest.approx((240, 320, 24.5, 37.4))
    for name, separator in [("test_image", ","), ("Iguana_E0.9", ","), ("Aqua_Tower_thermal_image", "\t")]:
        path = real_data / f"cameras/{name}.csv"
        expected = np.loadtxt(path, np.float32, delimiter=separator, encoding="utf-8-sig")
        np.testing.assert_array_equal(read(path).temperature, expected)


def test_a_size_line_may_stand_above_a_title(tmp_path):
    (path := tmp_path / "a.csv").write_text("3,2\n# Source: PI 450\n20.5,21,22\n23,24,25.5\n")
    assert read(path).temperature.tolist() == [[20.5, 21, 22], [23, 24, 25.5]]
