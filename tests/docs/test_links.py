"""The pages, anchors, files and functions that the documentation refers to exist."""

import posixpath
import re
import tomllib

import pytest

from tests.docs.pages import PAGES, ROOT, extract_prose

PACKAGE_DIRECTORY = ROOT / "src" / "coseg"
ARCHITECTURE = extract_prose("docs/architecture.md")


def extract_links(page):
    """Yield the path and the anchor of each link within the repository."""
    for target in re.findall(r"\]\((?!https?://)([^)]+)\)", extract_prose(page)):
        path, _, anchor = target.partition("#")
        yield posixpath.normpath(posixpath.join(posixpath.dirname(page), path)) if path else page, anchor


def extract_anchors(page):
    headings = re.findall(r"^#+ (.+)", extract_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_link_targets_exist(page):
    broken_links = [
        (path, anchor)
        for path, anchor in extract_links(page)
        if not (ROOT / path).exists() or (anchor and anchor not in extract_anchors(path))
    ]
    assert broken_links == []


def test_readme_links_to_every_page():
    assert PAGES.keys() - {path for path, _ in extract_links("README.md")} == {"README.md"}


def test_architecture_paths_exist():
    paths = set(re.findall(r"`([\w/]+(?:\.py|/))`", ARCHITECTURE)) - {"src/coseg/"}
    assert paths
    assert [path for path in paths if not (PACKAGE_DIRECTORY / path).exists()] == []


def test_architecture_functions_and_classes_exist():
    source = "\n".join(path.read_text("utf-8") for path in PACKAGE_DIRECTORY.rglob("*.py"))
    defined_names = set(re.findall(r"^ *(?:def |class )?(\w+)(?:[(:\[]| = )", source, re.MULTILINE))
    references = re.findall(r"`([A-Za-z_][\w.]*)(?<!\.toml)(?<!\.html)`", ARCHITECTURE)
    assert references
    assert {name for reference in references for name in reference.split(".")} - defined_names == set()


def test_architecture_layers_match_import_contract():
    (contract,) = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"][
        "contracts"
    ]
    table = ARCHITECTURE.partition("## Layers")[2].partition("##")[0]
    first_cells = re.findall(r"^\| (`[^|]+)", table, re.MULTILINE)
    assert [" | ".join(re.findall(r"\w+", cell)) for cell in first_cells] == contract["layers"]
