"""The pages of the manual, taken apart."""

import re
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/**/*.md"))]


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text("utf-8"))


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def blocks(page, language=None):
    """The fenced blocks of one language, or of all."""
    return [token for token in _tokens(page) if token.type == "fence" and language in (None, token.info)]


def spans(page):
    """What stands between backticks."""
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page):
    return [target for token in _inline(page) if (target := token.attrs.get("href", token.attrs.get("src")))]


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens, found = _tokens(page), []
    titles = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    for title in titles:
        slug = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
        repeats = titles[: len(found)].count(title)
        found.append(f"{slug}-{repeats}" if repeats else slug)
    return found
