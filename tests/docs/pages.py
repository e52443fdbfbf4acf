"""The Markdown pages of the documentation, by path relative to the repository."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in [
        *(ROOT / name for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")),
        *sorted((ROOT / "docs").rglob("*.md")),
    ]
}
_CODE_BLOCK_PATTERN = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


class CodeBlock(NamedTuple):
    language: str
    code: str


def extract_code_blocks(page):
    matches = _CODE_BLOCK_PATTERN.findall(PAGES[page])
    return [CodeBlock(language, textwrap.dedent(code)) for language, code in matches]


def extract_prose(page):
    return _CODE_BLOCK_PATTERN.sub("", PAGES[page])
