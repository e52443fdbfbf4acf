"""Finding or creating the project that `coseg.edit` opens."""

from pathlib import Path

from coseg.api.project import Project
from coseg.api.running import run
from coseg.core.constants import Device
from coseg.core.errors import InputError, OptionError
from coseg.core.progress import ProgressCallback
from coseg.core.text import escape_unprintable
from coseg.io.files import PathInput
from coseg.networks.devices import resolve_device
from coseg.storage.database import open_database
from coseg.storage.layout import OutputLayout
from coseg.storage.results import Run


def prepare_project(
    source: PathInput,
    out: PathInput | None = None,
    *,
    device: Device = "auto",
    progress: ProgressCallback | None = None,
) -> tuple[Path, Run | None]:
    """Return the project's directory, and the run that was made first if `source` is not a project.

    The parameters and errors are those of `coseg.edit`.
    """
    # Resolving imports ONNX Runtime, and these two devices are always available.
    if device not in ("auto", "cpu"):
        resolve_device(device)
    source_path = Path(source)
    if Project.exists(source_path):
        if out is not None:
            name = escape_unprintable(source_path)
            raise OptionError("out", f"cannot be used: {name} is already a project, and is edited in place.")
        return source_path, None
    output_directory = Path(f"{source_path.resolve()}-coseg" if out is None else out)
    if Project.exists(output_directory) and _has_custom_options(output_directory):
        raise InputError(
            f"{escape_unprintable(output_directory)} was made with other options, which a new run would "
            "drop. To edit it, give that directory instead of the images."
        )
    return output_directory, run(source_path, output_directory, device=device, progress=progress)


def _has_custom_options(output_directory: Path) -> bool:
    with open_database(OutputLayout(output_directory)) as database:
        settings = database.metadata.get("settings", {})
    has_custom_method = settings.get("method", "consensus") != "consensus"
    return has_custom_method or bool(settings.keys() - {"version", "method", "device"})
