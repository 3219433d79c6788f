"""`thermojax substation`: one module for each of its commands."""

import typer

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Find substation parts, and voltage-induced heating."
)
