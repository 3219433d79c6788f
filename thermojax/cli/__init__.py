"""The command line. A command imports its workflow when it runs, so that `--help` loads nothing heavy."""

from thermojax.cli.commands import main

__all__ = ["main"]
