"""Every relative link in the docs leads to a file, and every anchor to a heading."""

import re
from collections import Counter
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support.needs import REPOSITORY

PAGES = [
    REPOSITORY / "README.md",
    REPOSITORY / "CHANGELOG.md",
    *sorted(REPOSITORY.glob("docs/**/*.md")),
    *sorted(REPOSITORY.glob("training/**/*.md")),
]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them, with a number after a repeated heading."""
    seen = Counter()
    for opening, heading in pairwise(tokens(page)):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            anchor = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def broken_links(page):
    for part in (part for token in tokens(page) for part in token.children or ()):
        link = part.attrGet("href") or part.attrGet("src")
        if link and not (url := urlsplit(link)).scheme:
            target = page.parent / unquote(url.path) if url.path else page
            if not target.exists() or (
                url.fragment and unquote(url.fragment) not in anchors(target)
            ):
                yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_resolve(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# `to_tf`, and more\n```\n# code\n```\n"
        "[a](a.md#to_tf-and-more) [b](#code) ![c](c.png) [d](https://example.com/d)"
    )
    assert list(broken_links(page)) == ["#code", "c.png"]


def test_every_page_that_the_source_names_exists():
    named = {
        page
        for package in ("pipemode", "local_pipe_emulator")
        for file in (REPOSITORY / package).rglob("*.py")
        for page in re.findall(r"docs/[\w/-]+\.md", file.read_text("utf-8"))
    }
    assert named
    assert {page for page in named if not (REPOSITORY / page).exists()} == set()


def test_every_file_that_the_architecture_page_names_exists():
    page = (REPOSITORY / "docs" / "architecture.md").read_text()
    paths = set(re.findall(r"`([\w./]+(?:\.py|/))`", page))
    roots = [REPOSITORY / name for name in (".", "pipemode", "local_pipe_emulator")]
    absent = {path for path in paths if not any((root / path).exists() for root in roots)}
    assert len(paths) > 30
    assert absent == {"pngsuite/", "drives/"}
