"""Write the references of names, options and keys from the code: `python docs/generate.py`."""

import ast
import importlib
import inspect
import re
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields
from enum import Enum
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import Any

import typer

import thermojax
from thermojax.cases import schema
from thermojax.cli.commands import app
from thermojax.imaging import Reading

DOCS, PACKAGE = Path(__file__).parent, Path(thermojax.__file__).parent
COMMANDS_HEADING, KEYS_HEADING = "## Every command\n", "## Every key\n"
# The page that describes a command, where it is not named after the command's first word.
PAGES = {
    "solve": "walls.md",
    "sweep": "walls.md#sweeps",
    "fit": "fitting.md",
    "image": "camera-files.md",
    "image report": "inspection.md",
    "image mosaic": "mosaics.md",
}
# The tables of a case file, in the order of the reference.
TABLES = [
    getattr(schema, f"{name}Table")
    for names in (
        "Run Body Solid Layer Region Contact Face Dirichlet Flux Robin Weather Water Bofang Cover",
        "Hydration Freezing Pipes Schedule Limits Times Output Probes",
    )
    for name in names.split()
]
API_HEAD = """# API reference

Every public name, with its arguments and the first sentence of its docstring; `help(NAME)` has the rest.
A default of `...` is not a plain value. `python docs/generate.py` writes this page.
"""


def public_packages() -> list[ModuleType]:
    """The packages and modules with an `__all__`, each before those within it."""
    files = [path for path in PACKAGE.rglob("*.py") if "__all__" in path.read_text("utf-8")]
    names = [".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts) for path in files]
    names = sorted(name.removesuffix(".__init__") for name in names if ".cli." not in name)
    return [importlib.import_module(name) for name in names]


def first_sentence(text: str) -> str:
    paragraph = " ".join(inspect.cleandoc(text).split("\n\n")[0].split())
    return re.split(r"(?<=[.?])(?<!Eq\.)(?<!al\.) (?=[A-Z`])", paragraph)[0]


@cache
def _statements(module: str) -> list[ast.stmt]:
    path = Path(str(sys.modules[module].__file__))
    stub = path.with_suffix(".pyi")
    return ast.parse((stub if stub.exists() else path).read_text("utf-8")).body


def _constant_docstring(module: str, name: str) -> str:
    """The string under a constant's assignment, which only its source keeps."""
    for node, following in pairwise([*_statements(module), ast.Pass()]):
        match node, following:
            case ast.ImportFrom(module=source, names=names, level=level), _:
                if name in (alias.name for alias in names):
                    origin = importlib.import_module(
                        "." * level + str(source), sys.modules[module].__package__
                    )
                    return _constant_docstring(origin.__name__, name)
            case (
                ast.Assign(targets=[*_, ast.Name(id=target)]) | ast.AnnAssign(target=ast.Name(id=target)),
                ast.Expr(value=ast.Constant(value=str(text))),
            ) if target == name:
                return text
    return ""


def _is_defined(value: Any) -> bool:
    """Whether it is a function or class of ours, and not a constant or an alias."""
    return hasattr(value, "__qualname__") and value.__module__.startswith("thermojax")


def summary(module: ModuleType, name: str) -> str:
    """Empty if there is no docstring."""
    value = getattr(module, name)
    if not _is_defined(value):
        return first_sentence(_constant_docstring(module.__name__, name))
    text = value.__doc__ or ""
    return "" if text.startswith(f"{value.__name__}(") else first_sentence(text)  # a dataclass makes one up


def _is_plain(value: Any) -> bool:
    return (
        all(map(_is_plain, value))
        if type(value) is tuple
        else type(value) in (bool, int, float, str, type(None))
    )


def _arguments(value: Any) -> str:
    if not _is_defined(value) or getattr(value, "_is_protocol", False):
        return ""
    if inspect.isclass(value) and issubclass(value, Exception | Enum):
        return ""
    # A Flax module's metaclass hides the signature.
    wrapped = inspect.isclass(value) and type(value).__module__.startswith("flax")
    parameters = list(inspect.signature(value.__init__ if wrapped else value).parameters.values())[wrapped:]
    bare = [
        item.replace(
            annotation=item.empty,
            default=item.default if item.default is item.empty or _is_plain(item.default) else ...,
        )
        for item in parameters
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=...").replace("(*args, **kwargs)", "")


def api_page() -> str:
    lines, listed = [API_HEAD], []
    for module in public_packages():
        own, repeated = [], []
        for name in sorted(module.__all__, key=str.casefold):
            value = getattr(module, name)
            if inspect.ismodule(value):
                continue
            if any(name == other and value is seen for other, seen in listed):
                repeated.append(f"`{name}`")
                continue
            listed.append((name, value))
            own.append(f"- `{name}{_arguments(value)}`: {summary(module, name)}")
        lines += [f"## `{module.__name__}`\n", first_sentence(module.__doc__ or "")]
        if repeated:
            lines[-1] += f" Listed above: {', '.join(repeated)}."
        lines += ["", *own, ""] if own else [""]
    return "\n".join(lines)


def commands(command: Any = None, words: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each command's words, and its parser."""
    command = command or typer.main.get_command(app)
    if not hasattr(command, "commands"):
        yield " ".join(words), command
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, (*words, name))


def _spelling(parameter: Any) -> str:
    choices = "|".join(type(parameter.default)) if isinstance(parameter.default, Enum) else ""
    text = parameter.metavar or choices or parameter.name.upper()
    if parameter.param_type_name == "option":
        text = parameter.opts[0] + ("" if parameter.is_flag else f" {text}")
    if (parameter.multiple or parameter.nargs == -1) and not text.endswith("..."):
        text += "..."
    return text


def _usage(parameter: Any) -> str:
    text = _spelling(parameter)
    return text if parameter.required or text.startswith("[") else f"[{text}]"


def _entry(name: str, meaning: str, default: Any) -> str:
    shown = default and isinstance(default, int | float | str | list) and default is not True
    default = f"{default:g}" if isinstance(default, float) else default
    return f"- `{name}`: {meaning}" + (f" Default: {default}." if shown else "")


def _option(parameter: Any) -> str:
    return _entry(_spelling(parameter), parameter.help, parameter.default)


def _written(page: str, heading: str) -> str:
    return (DOCS / page).read_text("utf-8").partition(heading)[0] + heading


def commands_page() -> str:
    """The written part of commands.md, and then every argument and option. Those of many stand once."""
    parsers = dict(commands())
    reading = {field.name for field in fields(Reading)}
    readers = [_option(item) for item in parsers["image info"].params if item.name in reading]
    counts = Counter(_option(item) for parser in parsers.values() for item in parser.params)
    shared = [text for text, count in counts.items() if count > 3 and text not in readers]
    lines = [_written("commands.md", COMMANDS_HEADING), "Many commands take these:\n", *shared]
    lines += ["\n`READING` stands for the [reading options](#reading-options):\n", *readers, ""]
    for words, parser in parsers.items():
        reads = reading <= {item.name for item in parser.params}
        items = [item for item in parser.params if not (reads and item.name in reading)]
        items.sort(key=lambda item: (item.param_type_name == "option", not item.required))
        own = [item for item in items if _option(item) not in shared + readers]
        unlisted = [item for item in own if item.param_type_name == "option" and not item.required]
        usages = [_usage(item) for item in items if item not in unlisted]
        usages += ["[OPTIONS]"] * bool(unlisted) + ["[READING]"] * reads
        unbroken = " ".join(usage.replace(" ", "\0") for usage in usages)
        synopsis = textwrap.fill(
            f"thermojax {words} {unbroken}", 110, subsequent_indent="    ", break_on_hyphens=False
        ).replace("\0", " ")
        group = words.split()[0]
        page = PAGES.get(words, PAGES.get(group, f"{group}.md"))
        lines.append(f"### [{words}]({page})\n\n{first_sentence(parser.help)}\n\n```usage\n{synopsis}\n```\n")
        lines += [*map(_option, own), ""] if own else []
    return "\n".join(lines)


def meanings(table: Any) -> dict[str, str]:
    """The keys under "Attributes:" in a table's docstring."""
    listed = inspect.cleandoc(table.__doc__).partition("Attributes:")[2]
    pairs = re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", listed, re.MULTILINE)
    return {key: " ".join(text.split()) for key, text in pairs}


def keys_page() -> str:
    """The written part of case-files.md, and then every key."""
    materials = ", ".join(f"`{name}`" for name in thermojax.MATERIALS)
    lines = [_written("case-files.md", KEYS_HEADING), f"The named materials are {materials}.\n"]
    for table in TABLES:
        lines.append(f"**{first_sentence(table.__doc__)}**\n")
        lines += [_entry(key, text, table.model_fields[key].default) for key, text in meanings(table).items()]
        lines.append("")
    return "\n".join(lines)


REFERENCES = {"api.md": api_page, "commands.md": commands_page, "case-files.md": keys_page}

if __name__ == "__main__":
    for name, text in REFERENCES.items():
        (DOCS / name).write_text(text(), "utf-8")
