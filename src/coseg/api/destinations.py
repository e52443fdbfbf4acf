"""Validation of the individual output files of a command."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from coseg.core.errors import Option, OptionError
from coseg.io.directories import IMAGE_SUFFIXES
from coseg.io.files import PathInput


def validate_output_files(
    destinations: Mapping[str, PathInput | None],
    inputs: Sequence[object],
    suffixes: Mapping[str, Sequence[str]],
) -> dict[str, Path]:
    """Check that each destination is a valid file path, distinct from the inputs and the other destinations.

    Args:
        destinations: The path for each parameter name, or `None` if that output is not requested.
        inputs: The input arguments. Paths, and PIL images that were opened from a file, are compared.
        suffixes: The allowed suffixes for each parameter name. A parameter without an entry is a model file.

    Returns:
        The requested paths by parameter name.

    Raises:
        OptionError: A destination is invalid.
    """
    paths = {parameter: Path(path) for parameter, path in destinations.items() if path is not None}
    input_names = (getattr(source, "filename", source) for source in inputs)
    input_paths = [Path(name) for name in input_names if isinstance(name, str | os.PathLike) and name]
    parameters_by_path: dict[Path, str] = {}
    for parameter, path in paths.items():
        if path.exists() and any(source.exists() and path.samefile(source) for source in input_paths):
            raise OptionError(parameter, f"{path} is one of the inputs. Choose another name.")
        if path.exists() and not path.is_file():
            file_type = "directory" if path.is_dir() else "device"
            raise OptionError(parameter, f"{path} is a {file_type}. Specify a file name.")
        if parameter in suffixes and path.suffix.lower() not in suffixes[parameter]:
            raise OptionError(parameter, f"{path} must end in {' or '.join(suffixes[parameter])}.")
        if parameter not in suffixes and path.suffix.lower() in (*IMAGE_SUFFIXES, ".sqlite"):
            raise OptionError(parameter, f"{path} must not end in {path.suffix}. Use .npz, for example.")
        if parent_file := next((parent for parent in path.parents if parent.is_file()), None):
            raise OptionError(parameter, f"{path} cannot be written, because {parent_file} is a file.")
        if (first_parameter := parameters_by_path.setdefault(path.resolve(), parameter)) != parameter:
            first_option = Option(first_parameter)
            raise OptionError(
                parameter, t"{path} is also {first_option}. The two outputs need different paths."
            )
    return paths
