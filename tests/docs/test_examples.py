"""Runs each page's code blocks in order, in one directory, with the real methods.

released_examples.json has the code blocks of the released documentation. Never edit it to make a test pass.
"""

import ast
import json
import re
import shlex
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer

import coseg
from coseg.cli import main
from coseg.cli.app import app
from coseg.scenes.grammar import Grammar
from tests.docs.pages import PAGES, CodeBlock, extract_code_blocks

SKIP_REASONS = {
    r"^(pip|python3(\.14)? -m venv) ": "installs packages, as .ci/run does",
    r"^(pytest|ruff|mypy|lint-imports) ": "a check that .ci/run runs",
    r"^python -m benchmarks\b": "needs the benchmark data",
    r"^(yolo|colmap|dask|hf) ": "another project's program",
    r"--scheduler ": "needs a cluster, which the tests of the pipeline start",
    r"--model (facebook/|dinov2)": "needs other weights",
}
"""By pattern of command line. The arguments of a skipped coseg command are still parsed."""

CURRENT_BLOCKS = {page: blocks for page in PAGES if (blocks := extract_code_blocks(page))}
RELEASED_BLOCKS = {
    page: [CodeBlock(**block) for block in blocks]
    for page, blocks in json.loads(Path(__file__).with_name("released_examples.json").read_bytes()).items()
}
ALL_CURRENT_BLOCKS = {block for blocks in CURRENT_BLOCKS.values() for block in blocks}


def split_command_lines(code):
    return [line for line in code.replace("\\\n", " ").splitlines() if shlex.split(line, comments=True)]


def parse_arguments(arguments):
    command = typer.main.get_command(app)
    while arguments[0] in getattr(command, "commands", ()):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    command.make_context("coseg", arguments)


def run_command_line(line, monkeypatch):
    program, *arguments = shlex.split(line, comments=True)
    if any(re.search(pattern, line) for pattern in SKIP_REASONS):
        if program == "coseg":
            parse_arguments(arguments)
        return
    assert program == "coseg", f"Add a pattern to SKIP_REASONS for: {line}"
    monkeypatch.setattr(sys, "argv", [program, *arguments])
    with pytest.raises(SystemExit) as exit_info:
        main()
    assert exit_info.value.code == 0, line


def raise_keyboard_interrupt(_):
    raise KeyboardInterrupt


def extract_imports(code):
    statements = [node for node in ast.parse(code).body if isinstance(node, ast.Import | ast.ImportFrom)]
    return "\n".join(map(ast.unparse, statements))


@pytest.fixture
def run_blocks(working_directory, monkeypatch):
    """A function that runs the code blocks of a page, and returns their global variables."""
    monkeypatch.setattr("coseg.editor.launch.time", SimpleNamespace(sleep=raise_keyboard_interrupt))
    monkeypatch.setattr("coseg.editor.launch.webbrowser", SimpleNamespace(open=print))
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # The CLI sets it, and monkeypatch restores it.

    def run_blocks(page, blocks):
        namespace = {"__name__": __name__}
        for language, code in blocks:
            if language == "sh":
                for line in split_command_lines(code):
                    run_command_line(line, monkeypatch)
            elif language == "python":
                exec(compile(code, page, "exec"), namespace)
            elif language == "toml":
                Grammar.parse(code)
            elif language == "sql":
                with closing(sqlite3.connect("out/coseg.sqlite")) as connection:
                    assert connection.execute(code).fetchall()
            else:
                assert language in ("text", "dockerfile"), f"Cannot run a block in {language!r}."
        return namespace

    return run_blocks


@pytest.mark.parametrize("page", CURRENT_BLOCKS)
def test_current_examples_run(page, run_blocks):
    run_blocks(page, CURRENT_BLOCKS[page])


@pytest.mark.parametrize(
    "page", [page for page, blocks in RELEASED_BLOCKS.items() if not ALL_CURRENT_BLOCKS.issuperset(blocks)]
)
def test_released_examples_run(page, run_blocks):
    """Of an unchanged block, which the previous test runs, only the imports run: later blocks need them."""
    blocks = []
    for block in RELEASED_BLOCKS[page]:
        if block not in ALL_CURRENT_BLOCKS:
            blocks.append(block)
        elif block.language == "python":
            blocks.append(block._replace(code=extract_imports(block.code)))
    run_blocks(page, blocks)


def test_custom_method_example_finds_instances_and_resumes(run_blocks, monkeypatch):
    page = "docs/custom-methods.md"
    namespace = run_blocks(page, CURRENT_BLOCKS[page])
    assert [object_class.id for object_class in namespace["run"].classes] == [1]

    model_type, segmented_sizes = namespace["HueModel"], []
    segment = model_type.segment

    def record_segment_call(model, image, description):
        segmented_sizes.append(image.size)
        return segment(model, image, description)

    monkeypatch.setattr(model_type, "segment", record_segment_call)
    coseg.run("photos", "hue-out", method=namespace["CommonHue"]())
    assert segmented_sizes == []
    Path("more-photos/lawn.jpg").move_into("photos")
    coseg.run("photos", "hue-out", method=namespace["CommonHue"]())
    assert len(segmented_sizes) == 1
    run = coseg.run("photos", "hue-out", method=namespace["CommonHue"](min_area=100))
    assert len(segmented_sizes) == 1 + len(run.photos)


@pytest.mark.parametrize("pattern", SKIP_REASONS)
def test_skip_pattern_matches_a_command_line(pattern):
    scripts = [code for language, code in ALL_CURRENT_BLOCKS if language == "sh"]
    assert any(re.search(pattern, line) for code in scripts for line in split_command_lines(code))
