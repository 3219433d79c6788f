"""Redraw the dam paper's Figures 2-4: the surface over voids of several thicknesses and depths.

python examples/paper_figures.py [REPORT.html]
"""

import sys
from pathlib import Path

import numpy as np

import thermojax as tj
from thermojax import cases
from thermojax.report import plots
from thermojax.report.page import Page

HERE = Path(__file__).parent
TIMES = np.arange(0, 43201, 900)


def surface_curves(amplitude):
    """The sound wall's curve and each void's, when the ambient temperature rises by `amplitude`."""
    dam = cases.with_numbers(cases.read_case(HERE / "dam.toml").slab, {"front.ambient.amplitude": amplitude})
    voids = cases.read_members(HERE / "dam_voids.csv")
    sweep = cases.sweep_slab(dam, voids, times=TIMES)
    sound = tj.solve(dam.replace(layers=[tj.Layer(1.0, tj.CONCRETE)])).temperature(0.0, TIMES)
    front = 100 * voids["layers.0.thickness"]
    back = front + 100 * voids["layers.1.thickness"]
    labels = [f"{a:.0f}-{b:.0f} cm" for a, b in zip(front, back, strict=True)]
    return {"sound": sound} | dict(zip(labels, sweep.temperature[:, :, 0], strict=True))


def main(path="paper_figures.html"):
    scenarios = {"A": surface_curves(60), "B": surface_curves(40)}
    thicknesses = ["sound", "5-10 cm", "5-15 cm", "5-25 cm"]
    depths = ["sound", "10-20 cm", "20-30 cm", "30-40 cm"]
    page = Page(
        "Surface temperature over a void", "After the dam paper's Figures 2-4; still air, exact solver"
    )
    for heading, voids in (("Thickness (Figures 2 and 3)", thicknesses), ("Depth (Figure 4)", depths)):
        page.heading(heading)
        for scenario, curves in scenarios.items():
            figure = plots.curves(
                plots.time_axis(TIMES), "Surface (°C)", {void: curves[void] for void in voids}
            )
            page.figure(figure, f"Scenario {scenario}.")
    page.write(path)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
