"""Draw the README's picture: a wall with a void, and a simulated frame of such a wall, inspected.

python examples/overview.py [PICTURE.png]
"""

import sys

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

import thermojax as tj
from thermojax import dam, imaging

IRON = ListedColormap(imaging.colourise(np.linspace(0, 1, 256), "iron", (0, 1)) / 255)
OUTLINE = "#4DF5FF"


def draw_wall(axes):
    slab = tj.Slab(
        layers=[tj.Layer(0.05, tj.CONCRETE), tj.air_gap(0.05), tj.Layer(0.9, tj.CONCRETE)],
        front=tj.Robin(h=10, ambient=tj.Sinusoid(mean=20, amplitude=40, period=86400)),
        back=tj.Dirichlet(20),
        initial_temperature=20,
        duration=43200,
    )
    x, t = np.linspace(0, 0.25, 126), np.linspace(0, slab.duration, 145)
    field = tj.solve(slab).temperature(x, t)
    image = axes.contourf(7 + t / 3600, 100 * x, field.T, levels=np.arange(19.5, 47), cmap=IRON)
    for depth in (5, 10):
        axes.axhline(depth, color=OUTLINE, linewidth=1.2, linestyle="dashed")
    for depth, name, colour in (
        (2.5, "concrete", "white"),
        (7.5, "void", OUTLINE),
        (17.5, "concrete", "white"),
    ):
        axes.text(7.3, depth, name, color=colour, va="center")
    axes.set(xlabel="Hour of the day", ylabel="Depth (cm)", ylim=(25, 0))
    axes.set_title("Solve: a void holds the day's heat at the face", loc="left")
    return image


def draw_frame(axes):
    scene = dam.simulate_scene(when="15:00", seed=1, clutter=dam.scenes.FIELD, voids=3, width=(0.7, 1.5))
    found = dam.detect(scene.thermogram, dam.sound_wall())
    rows, columns = scene.mask.shape
    y, x = scene.pixel_size * np.arange(rows), scene.pixel_size * np.arange(columns)
    image = axes.imshow(scene.thermogram.temperature, cmap=IRON, extent=(0, x[-1], y[-1], 0), aspect="auto")
    axes.contour(x, y, found.mask, [0.5], colors=OUTLINE, linewidths=1.2)
    for region in found.regions:
        left, top, width, height = region.box
        truth = next(void for void in scene.voids if void.mask[top + height // 2, left + width // 2])
        label = f"{100 * region.depth_m:.1f} cm deep (true: {100 * truth.depth:.1f})"
        axes.text(x[left + width // 2], y[top + height] + 0.12, label, color="white", ha="center", va="top")
    axes.set(xlabel="Along the face (m)", ylabel="Down the face (m)")
    axes.set_title("Inspect: voids found in a simulated frame", loc="left")
    return image


def main(path="overview.png"):
    figure = Figure(figsize=(11, 3.6), dpi=125, layout="constrained")
    for axes, draw in zip(
        figure.subplots(1, 2, gridspec_kw={"wspace": 0.06}), (draw_wall, draw_frame), strict=True
    ):
        figure.colorbar(draw(axes), pad=0.02, ticks=MaxNLocator(6, integer=True)).ax.set_title(
            "°C", fontsize=10
        )
    figure.savefig(path)
    # A palette keeps the file small.
    Image.open(path).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(path, optimize=True)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
