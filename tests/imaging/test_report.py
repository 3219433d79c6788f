"""The report as a browser lays it out."""

import html
import json
import os
import re
import shutil
import subprocess
from itertools import combinations

import numpy as np
import pytest
from PIL import Image

from thermojax import imaging
from thermojax.report.page import Mark, label_places

NAME, NOTES = "<img src=x> & 'co'.npy", "<b>410 A</b>\n{{ 7*7 }}"
SURVEY = """<script>onload = () => {
  const all = selector => [...document.querySelectorAll(selector)];
  document.body.textContent = JSON.stringify({
    widths: all("img").map(img => img.naturalWidth),
    titles: all("h3").map(title => title.textContent),
    links: all("a").map(a => document.querySelector(a.hash).textContent),
    notes: document.querySelector(".note").innerText,
    overflow: document.documentElement.scrollWidth > innerWidth,
    marks: all(".mark").map(mark => {
      const m = mark.getBoundingClientRect();
      const p = mark.parentNode.querySelector("img").getBoundingClientRect();
      return [(m.x + m.width / 2 - p.x) / p.width * 128, (m.y + m.height / 2 - p.y) / p.height * 96];
    }),
  });
}</script>"""


@pytest.fixture
def chromium(tmp_path):
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not program:
        pytest.skip("install Chromium to test the report in a browser")
    flags = ["--headless", "--disable-gpu", "--no-first-run", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")

    def show(page, *more):
        command = [program, *flags, *more, page.as_uri()]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout

    return show


@pytest.fixture
def report(scene, tmp_path):
    files = [scene("mild.npy", (100, 70, 8)), scene(NAME, (30, 20, 50))]
    imaging.inspect_files(files, tmp_path / "out", layout=imaging.Layout(notes=NOTES))
    return tmp_path / "out" / "report.html"


def test_pictures_load_marks_lie_on_the_spots_and_text_stays_text(chromium, report):
    # The page forbids scripts, so the one that surveys it goes into a copy that allows them.
    text = report.read_text("utf-8").replace(
        "default-src 'none';", "default-src 'none'; script-src 'unsafe-inline';"
    )
    (copy := report.with_name("copy.html")).write_text(text + SURVEY, "utf-8")
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", chromium(copy, "--dump-dom"), re.S)[1]))
    assert seen["titles"] == seen["links"] == [NAME, "mild.npy"]
    assert (seen["notes"], seen["overflow"]) == (NOTES, False)
    assert [width >= 128 for width in seen["widths"]] == [True, True]
    assert seen["marks"] == [pytest.approx([30.5, 20.5], abs=0.5), pytest.approx([100.5, 70.5], abs=0.5)]


def test_it_prints_with_its_pictures(chromium, report, tmp_path):
    chromium(report, f"--print-to-pdf={tmp_path / 'report.pdf'}")
    pdf = (tmp_path / "report.pdf").read_bytes()
    assert len(re.findall(rb"/Type /Page\b", pdf)) in (2, 3)
    assert pdf.count(b"/DCTDecode") == 2


@pytest.mark.parametrize("corner", [0, 0.5, 0.95])
def test_labels_of_close_marks_stay_apart_and_inside(corner):
    places = np.array(label_places([Mark(str(n), corner + n / 100, corner, 0.01, 0.01) for n in range(4)], 1))
    assert all(np.abs(a - b).max() >= 0.05 for a, b in combinations(places, 2))
    assert np.abs(places - 0.5).max() < 0.48


def test_masks_have_a_legend_and_tiles_say_what_they_count(report, scene, tmp_path):
    text = report.read_text("utf-8")
    assert "Findings: major discrepancy" in text
    assert "Masked" not in text
    np.save(file := scene("holed.npy"), np.where(np.eye(20), np.nan, 20.5))
    imaging.inspect_files(file, report.parent)
    assert "Masked" in report.read_text("utf-8")


def test_the_summary_names_a_picture_whose_scale_may_be_stretched(real_data, tmp_path):
    Image.open(real_data / "cameras/state_grid.jpg").save(tmp_path / "a.png")
    done = imaging.inspect_files(tmp_path / "a.png", reading=imaging.Reading(range=(10, 40)))
    assert done.remarks["Unknown scale"].startswith("a.png: Its temperatures are a rough guide")
