from pathlib import Path

import pytest

from thermojax.cases import read_case

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def examples():
    return EXAMPLES


@pytest.fixture(scope="session")
def weather_case():
    return read_case(EXAMPLES / "dam_weather.toml")


@pytest.fixture
def edited(tmp_path):
    """Writes the dam example with one piece of its text replaced, and gives the path."""

    def write(old="", new="", append=""):
        text = (EXAMPLES / "dam.toml").read_text("utf-8")
        assert old in text
        (tmp_path / "wall.toml").write_text(text.replace(old, new, 1) + append, "utf-8")
        return tmp_path / "wall.toml"

    return write
