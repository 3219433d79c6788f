"""The options of the recipes that make the shipped models."""

import argparse


def recipe_parser(
    description: str, out: str = "the model file to write", **counts: int
) -> argparse.ArgumentParser:
    """Takes `out`, and an option for each of `counts` with that default."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("out", help=out)
    for name, default in counts.items():
        parser.add_argument(f"--{name}", type=_count, default=default)
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, not {text}")
    return int(text)
