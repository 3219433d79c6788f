"""What the manual names exists: pages, anchors, code, commands and options."""

import ast
import inspect
import pkgutil
import re
import shlex
import tomllib
from importlib.util import find_spec

import pytest
import typer

import thermojax
from docs import generate
from tests.docs.manual import PAGES, ROOT, anchors, blocks, links, spans
from thermojax import cases, imaging, rack
from thermojax.cli.commands import app

COMMANDS = dict(generate.commands())
PROGRAM = typer.main.get_command(app)
PACKAGES = {"tj", "thermojax", *(module.name for module in pkgutil.iter_modules(thermojax.__path__))}
FILE_NAME = re.compile(r"\.(csv|h5|html|json|png|tiff|toml)$")


def options(parser):
    return {"--help", *(name for item in parser.params for name in (*item.opts, *item.secondary_opts))}


def split_command(words):
    """The parsers that the leading words can mean, and the other words."""
    count = next((n for n in (2, 1) if " ".join(words[:n]) in COMMANDS), 0)
    if count:
        return [COMMANDS[" ".join(words[:count])]], words[count:]
    group = [parser for name, parser in COMMANDS.items() if name.split()[0] == words[0]]
    assert group and len(words) == 1, f"no command {words}"
    return group, []


def shell_lines(page):
    for block in blocks(page, "sh"):
        for line in re.split(r"\n|&&", block.content.replace("\\\n", " ")):
            words = shlex.split(line, comments=True)
            while words and re.fullmatch(r"[A-Z_]+=.*", words[0]):
                words = words[1:]
            if words:
                yield words


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    for link in links(page):
        if "://" not in link:
            name, _, anchor = link.partition("#")
            target = ((ROOT / page).parent / name).resolve() if name else ROOT / page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


def test_pages_that_the_source_names_exist():
    for folder in ("thermojax", "benchmarks", "examples"):
        for path in (ROOT / folder).rglob("*.py"):
            assert set(re.findall(r"\bdocs/[\w-]+\.md", path.read_text("utf-8"))) <= set(PAGES), path


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) <= set(links("README.md"))


@pytest.mark.parametrize("page", PAGES)
def test_every_block_is_of_a_kind_that_is_tested(page):
    kinds = {block.info for block in blocks(page) if "─" not in block.content}  # but for diagrams
    assert kinds <= {"python", "sh", "toml", "csv", "usage"}


@pytest.mark.parametrize("page", PAGES)
def test_named_code_exists_and_takes_the_named_keywords(page):
    for span in spans(page):
        match = re.fullmatch(r"(\w+)((?:\.\w+)+)(\(.*\))?", span)
        if not match or match[1] not in PACKAGES or FILE_NAME.search(span):
            continue
        package = "thermojax" if match[1] in ("tj", "thermojax") else f"thermojax.{match[1]}"
        value = pkgutil.resolve_name(package + match[2])
        if match[3] and "*" not in span:
            keywords = ast.parse(span.replace(", ...)", ")"), mode="eval").body.keywords
            inspect.signature(value).bind_partial(**{keyword.arg: None for keyword in keywords})


def test_the_papers_map_names_its_code_in_full():
    # Or the test above would pass over it.
    text = (ROOT / "docs" / "papers.md").read_text("utf-8")
    maps = re.findall(r"\| In the paper \| In thermojax \|\n.*\n((?:\|.*\n)+)", text)
    assert len(maps) == 5
    for row in "".join(maps).splitlines():
        names = re.findall(r"`([^`]+)`", row)
        assert names or "](" in row, row
        for name in names:
            assert name.split(".")[0] in PACKAGES or name.startswith(
                ("thermojax ", "python -m ", "examples/")
            ), name


@pytest.mark.parametrize("page", PAGES)
def test_command_lines_parse(page):
    for program, *words in shell_lines(page):
        if program == "thermojax":
            PROGRAM.make_context("thermojax", list(words))
            first = next(at for at, word in enumerate(words) if word in PROGRAM.commands)
            (parser,), arguments = split_command(words[first:])
            parser.make_context("thermojax", arguments)


@pytest.mark.parametrize("page", PAGES)
def test_commands_options_modules_and_examples_in_the_text_exist(page):
    every_option = options(PROGRAM).union(*map(options, COMMANDS.values()))
    for line in (*spans(page), *map(" ".join, shell_lines(page))):
        first, *words = line.split()
        named = set(re.findall(r"(?<!\S)--[\w-]+", line))
        if first == "thermojax" and words and words[0].isalpha() and words[0].islower():
            assert named <= set().union(*map(options, split_command(words)[0])), line
        elif first.startswith("--") and page != "docs/performance.md":
            assert named <= every_option, line
        elif line.startswith("python -m benchmarks"):
            for name in re.findall(
                r" ([a-z_]+)\b", line.split(" --")[0].removeprefix("python -m benchmarks")
            ):
                assert find_spec(f"benchmarks.{name}"), line
        elif line.startswith("python -m thermojax"):
            assert find_spec(words[1]), line
        for path in re.findall(r"\bexamples/[\w./]+", line):
            assert (ROOT / path).exists(), line


def read_toml(path):
    table = tomllib.loads(path.read_text("utf-8"))
    return rack.read_layout(path).layout.devices if "devices" in table else cases.read_case(path).numbers()


@pytest.mark.parametrize(("language", "read"), [("toml", read_toml), ("csv", imaging.read_bands)])
def test_files_shown_are_accepted_by_their_readers(language, read, tmp_path):
    shown = [block for page in PAGES for block in blocks(page, language)]
    assert shown
    (tmp_path / "wall.csv").write_text("time,T_int,T_ext\n0,20,10\n300000,20,10\n")  # for fitting.md
    for block in shown:
        (path := tmp_path / f"shown.{language}").write_text(block.content, "utf-8")
        assert read(path)


@pytest.mark.parametrize(("page", "text"), generate.REFERENCES.items())
def test_the_references_are_current(page, text):
    assert (ROOT / "docs" / page).read_text("utf-8") == text(), "run python docs/generate.py"


def test_every_key_of_a_case_file_has_a_meaning():
    tables = {"layers", "regions", "front", "back", "boundaries", "contacts", "schedule", "limits", "output"}
    tables |= {"hydration", "freezing", "pipes", "water", "bofang", "cover"}  # each is listed by itself
    for table in generate.TABLES:
        listed = {key for base in table.mro() if base in generate.TABLES for key in generate.meanings(base)}
        assert table.model_fields.keys() - tables <= listed <= table.model_fields.keys(), table


def test_every_public_name_has_a_docstring():
    assert not [
        f"{module.__name__}.{name}"
        for module in generate.public_packages()
        for name in module.__all__
        if not inspect.ismodule(getattr(module, name)) and not generate.summary(module, name)
    ]
