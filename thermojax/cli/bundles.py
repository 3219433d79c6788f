"""Sets of options that reach a command as one argument."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

Command: TypeAlias = Callable[..., None]


def bundle(
    parameter: str, options: Mapping[str, Any], build: Callable[..., Any]
) -> Callable[[Command], Command]:
    """Replaces `parameter` by `options`, each None unless given. The command gets what `build` makes."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            built = build(**{name: arguments.pop(name) for name in options})
            command(**arguments, **{parameter: built})

        own = [item for name, item in inspect.signature(command).parameters.items() if name != parameter]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in options.items()
        ]
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {item.name: item.annotation for item in (*own, *added)}
        return run

    return decorate
