import ast
import re
import sys
from pathlib import Path

import pytest

import coseg
from coseg.cli import main
from coseg.cli.app import app
from coseg.cli.option_names import format_option_error
from coseg.core.errors import Option, OptionError

# The second alternative is the constant part of f"--{name}".
FLAG_PATTERN = re.compile(r"(?<![\w-])(--[a-z][\w-]*|--$|-o\b)")


@pytest.mark.parametrize(
    ("command_line", "option", "expected"),
    [
        ("run", Option("cache_limit"), "--cache-limit"),
        ("run", Option("each", True), "--each"),
        ("run", Option("method", "miml"), "--method miml"),
        ("run", Option("features", ("words", "deep")), "--features words,deep"),
        ("run", Option("cache_limit", 0), "--cache-limit 0"),
        ("run", Option("classes"), "--classes"),
        ("run", Option("out"), "--out"),
        ("export", Option("out"), "OUT"),
        ("export", Option("dest"), "--out"),
        ("export run -f csv", Option("classes", "all"), "--class all"),
        ("score", Option("class_id"), "--class"),
        ("cut", Option("clicks"), "--click"),
        ("texture", Option("boxes"), "--box"),
        ("scene train", Option("deep", False), "--no-deep"),
        ("scene train", Option("model"), "--model"),
        ("scene parse", Option("model"), "MODEL"),
        ("edit", Option("per_folder", True), "--per-folder"),
    ],
)
def test_option_is_formatted_for_the_invoked_command(command_line, option, expected):
    error = OptionError("workers", t"conflicts with {option}.")
    assert format_option_error(error, app, command_line.split()) == f"--workers conflicts with {expected}."


def test_main_prints_option_error_with_flags(monkeypatch, capsys):
    def raise_error(*_, **__):
        raise OptionError("classes", t"does not apply to {Option('each', True)}.")

    monkeypatch.setattr(coseg, "run", raise_error, raising=False)
    monkeypatch.setattr(sys, "argv", ["coseg", "run", "images", "-o", "out", "--quiet"])
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    with pytest.raises(SystemExit, match="2"):
        main()
    assert capsys.readouterr().err == "--classes does not apply to --each.\n"


def find_flags_in_errors(source):
    """Return the line and flag of each literal that reaches an exception, directly or through a variable."""
    nodes = list(ast.walk(ast.parse(source)))
    errors = [
        node
        for node in nodes
        if isinstance(node, ast.Raise)
        or (isinstance(node, ast.Call) and ast.unparse(node.func).lower().endswith("error"))
    ]
    variables = {node.id for error in errors for node in ast.walk(error) if isinstance(node, ast.Name)}
    values = [
        node.value
        for node in nodes
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in variables
    ]
    return {
        (node.lineno, flag)
        for root in errors + values
        for node in ast.walk(root)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        for flag in FLAG_PATTERN.findall(node.value)
    }


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('raise InputError("Use --each now")', {(1, "--each")}),
        ('error = InputError(f"--{name} is invalid")', {(1, "--")}),
        ('message = "Give -o a directory"\nraise InputError(message)', {(1, "-o")}),
        ('command = ("ns-train", "--data")', set()),
    ],
)
def test_find_flags_in_errors(source, expected):
    assert find_flags_in_errors(source) == expected


def test_no_library_error_names_a_flag():
    root = Path(coseg.__file__).parent
    violations = [
        f"{path.relative_to(root)}:{line}: {flag}"
        for path in sorted(root.rglob("*.py"))
        if not path.is_relative_to(root / "cli")
        for line, flag in sorted(find_flags_in_errors(path.read_text(encoding="utf-8")))
    ]
    assert not violations, "\n".join(violations)
