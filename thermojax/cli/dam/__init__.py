"""`thermojax dam`: one module for each of its commands."""

import typer

from thermojax.cli.dam.depth import depth
from thermojax.cli.dam.detect import detect
from thermojax.cli.dam.plan import plan
from thermojax.cli.dam.simulate import simulate

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Find hollowing in dams.")
app.command()(plan)
app.command()(simulate)
app.command()(detect)
app.command()(depth)
