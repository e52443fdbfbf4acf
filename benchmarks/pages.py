"""Generate docs/figures.md and docs/replication.md from benchmarks/results: python -m benchmarks.pages"""

import textwrap
from pathlib import Path
from typing import Any

import jinja2

from benchmarks.harness.results import read_results
from benchmarks.harness.tables import format_table, join_tables

PAGE_NAMES = ("figures.md", "replication.md")
DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_LINE_WIDTH = 120


def _format_provenance(results: dict[str, Any]) -> str:
    commit = f", commit {results['commit']}," if results["commit"] else ""
    return (
        f"`{results['command']}`, measured with coseg {results['version']}{commit} on {results['hardware']}."
    )


def _wrap_text(text: str) -> str:
    return textwrap.fill(text, _LINE_WIDTH, break_long_words=False, break_on_hyphens=False)


def render_tables(*names: str) -> str:
    """Return the tables of the benchmarks `names` as Markdown. Tables with the same title are joined."""
    sections, sources = [], dict[str, list[tuple[dict[str, Any], str]]]()
    for name in names:
        if (results := read_results(name)) is None:
            sections.append(f"`python -m benchmarks DATA {name}` has no recorded results.")
            continue
        for table in results["tables"]:
            sources.setdefault(table["title"], []).append((table, _format_provenance(results)))
    for title, pairs in sources.items():
        table = join_tables([table for table, _ in pairs])
        sections.append(_wrap_text(f"**{title}.** {table['method']}"))
        sections.append(format_table(table))
        sections.append("<br>\n".join(f"<sub>{provenance}</sub>" for _, provenance in pairs))
    return "\n\n".join(sections)


def render_page(page_name: str) -> str:
    loader = jinja2.FileSystemLoader(TEMPLATE_DIRECTORY)
    environment = jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, keep_trailing_newline=True
    )
    return environment.get_template(f"{page_name}.jinja").render(render_tables=render_tables)


def main() -> None:
    for page_name in PAGE_NAMES:
        (DOCS_DIRECTORY / page_name).write_text(render_page(page_name), "utf-8", newline="\n")


if __name__ == "__main__":
    main()
