"""`coseg.demo`."""

import io
from dataclasses import replace
from pathlib import Path

from coseg.api.demo_images import CREDITS, compose_images
from coseg.api.running import run
from coseg.core.atomic import write_durably
from coseg.core.errors import InputError
from coseg.core.progress import ProgressCallback
from coseg.core.text import escape_unprintable
from coseg.core.validation import validate_arguments
from coseg.io.files import PathInput
from coseg.storage.database import open_database
from coseg.storage.layout import OutputLayout
from coseg.storage.results import Run

_JPEG_QUALITY = 92


@validate_arguments
def demo(out: PathInput = "coseg-demo", *, progress: ProgressCallback | None = None) -> Run:
    """Compose nine sample images in `out`/photos, and run on them with default options.

    Args:
        out: A new or empty directory, or that of an earlier demo.
        progress: As for `coseg.run`.

    Raises:
        InputError: `out` holds other files, or another run.
    """
    layout = OutputLayout(Path(out))
    image_directory = layout.root / "photos"
    credits_path = image_directory / "CREDITS.txt"
    layout.validate_root()
    with open_database(layout) as database:
        if database.files.has_masks() and not credits_path.exists():
            raise InputError(
                f"{escape_unprintable(out)} holds a run that the demo would replace. Choose another "
                "directory."
            )
        write_durably(credits_path, CREDITS.encode())
    for name, image in compose_images():
        encoded = io.BytesIO()
        image.save(encoded, "JPEG", quality=_JPEG_QUALITY)
        write_durably(image_directory / f"{name}.jpg", encoded.getvalue())
    result = run(image_directory, out, progress=progress)
    return replace(
        result, notes=(*result.notes, f"The images are composed from real photos: see {credits_path}.")
    )
