"""How long work reports on itself."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, float | None], None]  # what is being done, and its finished share


def silent(doing: str, share: float | None) -> None:
    """The `Progress` that shows nothing."""
