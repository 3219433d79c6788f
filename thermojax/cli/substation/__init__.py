"""`thermojax substation`: one module for each of its commands."""

import typer

from thermojax.cli.substation.detect import detect
from thermojax.cli.substation.diagnosis import DetectorCommand, demo, diagnose, learn_normal
from thermojax.cli.substation.simulate import simulate
from thermojax.cli.substation.train import train

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Find substation parts, and voltage-induced heating."
)
app.command()(detect)
app.command()(train)
app.command()(simulate)
app.command(cls=DetectorCommand)(learn_normal)
app.command(cls=DetectorCommand)(diagnose)
app.command()(demo)
