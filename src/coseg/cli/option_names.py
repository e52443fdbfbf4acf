"""Translating the Python parameters in an `OptionError` to the flags and arguments of a command."""

from collections.abc import Sequence
from typing import Any

import typer

from coseg.core.errors import Option, OptionError


def format_option_error(error: OptionError, app: typer.Typer, arguments: Sequence[str]) -> str:
    """Format `error` for the subcommand of `app` that the command line `arguments` select."""
    command = typer.main.get_command(app)
    for argument in arguments:
        command = getattr(command, "commands", {}).get(argument, command)
    return error.format_message(lambda option: _format_option(option, command.params))


def _format_option(option: Option, parameters: Sequence[Any]) -> str:
    parameter = _find_parameter(option.parameter, parameters)
    if parameter is None:  # The remedy is a flag of another command.
        name = _format_flag(option.parameter)
    elif parameter.param_type_name == "argument":
        name = parameter.metavar or parameter.name.upper()
    else:
        name = parameter.opts[0]
    if option.value is None or option.value is True:
        return name
    if option.value is False:
        return f"--no-{name.removeprefix('--')}"
    values = option.value if isinstance(option.value, tuple | list) else [option.value]
    return f"{name} {','.join(map(str, values))}"


def _find_parameter(name: str, parameters: Sequence[Any]) -> Any:
    """Match by variable name, then by flag, then by metavar. A repeatable flag has the singular name."""
    index = {parameter.name: parameter for parameter in parameters}
    for parameter in parameters:
        is_argument = parameter.param_type_name == "argument"
        for key in (parameter.metavar or "").split("|") if is_argument else parameter.opts:
            index.setdefault(key, parameter)
    flag = _format_flag(name)
    keys = (name, flag, name.upper(), flag.removesuffix("s"), flag.removesuffix("es"))
    return next((index[key] for key in keys if key in index), None)


def _format_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
