"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer

RESULTS = Path("thermojax-out")  # each command has its own folder in here, so that none replaces another's


def option(metavar: str, help: str, *spellings: str, **more: Any) -> Any:
    return typer.Option(*spellings, metavar=metavar, help=help, **more)


Out = Annotated[Path, option("DIR", "The folder for the results.", "--out")]
Pictures = Annotated[int, option("N", "The most images to draw in the report.", min=0)]
Seed = Annotated[int, option("N", "The random seed.", min=0, max=2**32 - 1)]
NumPySeed = Annotated[int, option("N", "The random seed.", min=0)]

CaseFile = Annotated[
    Path | None,
    typer.Argument(
        metavar="[CASE]", help="A TOML case file. By default, the dam paper's case.", show_default=False
    ),
]
WALL_HELP = "A case file of the sound wall. By default, the dam paper's scenario B."
Wall = Annotated[Path | None, option("WALL", WALL_HELP)]
PIXEL_HELP = "A pixel's side on the wall, m."

Files = Annotated[list[Path], typer.Argument(metavar="FILES...", help="Camera files, or folders of them.")]
FilesOrDemonstration = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[FILES]...",
        help="Camera files, or folders of them. Without any, a demonstration.",
        show_default=False,
    ),
]
Rate = Annotated[float | None, option("HZ", "Frames a second, for a sequence that has no times.")]
LABELS_HELP = "The label files: STEM.txt (DOTA, YOLO-OBB) or STEM.json (labelme)."

Model = Annotated[Path | None, option("DIR|FILE", "What train wrote. By default, the shipped model.")]
START_HELP = "The model to fine-tune. By default, the shipped one."
Start = Annotated[Path | None, option("DIR|FILE", START_HELP)]
Weights = Annotated[Path | None, option("DIR|FILE", "A backbone's ImageNet weights, in place of a download.")]
Epochs = Annotated[
    int | None, option("N", "The most passes over the data. By default, the model's usual number.", min=1)
]

Size = Annotated[tuple[int, int] | None, option("W H", "The frames' width and height in pixels.")]
Flight = Annotated[
    bool | None,
    typer.Option(help="Count once what overlapping frames share. By default, unless the camera is handheld."),
]
