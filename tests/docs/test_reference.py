"""Every option, public name, parameter and member is documented as the code defines it."""

import dataclasses
import inspect
import re
from annotationlib import Format

import pytest
import typer

import coseg
from coseg.api.scene_training import Training
from coseg.api.scenes import Parsing
from coseg.cli.app import app
from coseg.discovery.method import Example, Learned, Method, Preset, Teachable
from coseg.evaluation.scores import ClassScore, GroupScore, InstanceCounts, PhotoScore
from coseg.scenes.graph import Scene
from coseg.storage.previews import Preview
from coseg.storage.results import Group, ObjectClass, PhotoResult, ProjectStep, Skipped
from tests.docs.pages import PAGES, extract_prose

RESULT_TYPES = [
    *(Group, ObjectClass, PhotoResult, ProjectStep, Skipped, Preview),
    *(GroupScore, PhotoScore, ClassScore, InstanceCounts),
    *(Training, Parsing, Scene),
]
PUBLIC_OBJECTS = {f"coseg.{name}": getattr(coseg, name) for name in coseg.__all__} | {
    result_type.__name__: result_type for result_type in RESULT_TYPES
}
COMMON_PARAMETERS = {"photo", "photos", "progress"}
"""The introduction of docs/python.md explains these."""
PAGE_BY_COMMAND = {"edit": "editor", "demo": "run"}
OTHER_OPTIONS = {"--help", "--version", "--effort", "--strict"}
"""Options of coseg as a whole, of the tests, and of mypy."""
BENCHMARK_PAGE = "docs/benchmarks.md"
"""It documents the options of another program."""


def collect_options(command):
    """Return the long options of `command` and of its subcommands."""
    options = {
        name
        for parameter in command.params
        for name in parameter.opts + parameter.secondary_opts
        if name.startswith("--")
    }
    return options.union(*map(collect_options, getattr(command, "commands", {}).values()))


OPTIONS_BY_COMMAND = {
    name: collect_options(command) for name, command in typer.main.get_command(app).commands.items()
}


def find_entry(name, page="docs/python.md"):
    """Return the section or the table row that documents `name`, with normalized whitespace."""
    match = re.search(
        rf"^###? {name}\n.*?(?=^##)|^\| `{name}` \|[^\n]*", PAGES[page], re.MULTILINE | re.DOTALL
    )
    assert match, f"{page} has no entry for {name}."
    return " ".join(match[0].split())


def get_parameters(function):
    return inspect.signature(function, annotation_format=Format.STRING).parameters


def format_signature(function):
    """Return the parameters and their defaults, without annotations."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in get_parameters(function).values()
        if parameter.name != "self"
    ]
    return re.sub(r"<built-in function (\w+)>", r"\1", str(inspect.Signature(parameters)))


def format_members(cls):
    """Yield each public member that `cls` itself defines, as inline code."""
    for name in {*vars(cls), *inspect.get_annotations(cls)}:
        if not name.startswith("_"):
            member = getattr(cls, name, None)
            yield f"`{name}{format_signature(member)}`" if callable(member) else f"`{name}`"


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_python_reference_is_complete(name):
    public_object, entry = PUBLIC_OBJECTS[name], find_entry(name)
    if inspect.isfunction(public_object):
        functions = {name: public_object}
    elif public_object is coseg.scene:
        functions = {f"{name}.train": public_object.train, f"{name}.parse": public_object.parse}
    else:
        assert [member for member in format_members(public_object) if member not in entry] == []
        if not (dataclasses.is_dataclass(public_object) or issubclass(public_object, Exception)):
            assert f"`{name}{format_signature(public_object)}`" in entry
        return
    options = OPTIONS_BY_COMMAND[name.removeprefix("coseg.")]
    cli_parameters = {option.removeprefix("--").replace("-", "_") for option in options}
    for function_name, function in functions.items():
        assert function_name + format_signature(function) in entry
        python_parameters = get_parameters(function).keys() - cli_parameters - COMMON_PARAMETERS
        assert [parameter for parameter in python_parameters if f"`{parameter}`" not in entry] == []


@pytest.mark.parametrize("protocol", [Method, Learned, Teachable, Example, Preset])
def test_protocol_reference_is_complete(protocol):
    entry = find_entry(protocol.__name__, "docs/custom-methods.md")
    assert [member for member in format_members(protocol) if member not in entry] == []


@pytest.mark.parametrize("command", OPTIONS_BY_COMMAND)
def test_command_page_documents_every_option(command):
    prose = extract_prose(f"docs/{PAGE_BY_COMMAND.get(command, command)}.md")
    assert OPTIONS_BY_COMMAND[command] - set(re.findall(r"--[a-z-]+", prose)) == set()


@pytest.mark.parametrize("page", [page for page in PAGES if page != BENCHMARK_PAGE])
def test_documented_options_exist(page):
    documented_options = set(re.findall(r"(?<![\w-])--[a-z][a-z-]*\b(?!_)", extract_prose(page)))
    assert documented_options - OTHER_OPTIONS.union(*OPTIONS_BY_COMMAND.values()) == set()
