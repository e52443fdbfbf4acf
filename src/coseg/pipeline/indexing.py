"""Hashing the input images, without reading again a file that has not changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

from coseg.core.errors import InputError, UnreadableError
from coseg.core.executor import ThreadExecutor
from coseg.core.progress import OPENING, ProgressTracker
from coseg.io.images import Photo
from coseg.io.verification import VerifiedPhoto, open_verified, read_stat_signature
from coseg.pipeline.inputs import InputImage
from coseg.storage.database import Database
from coseg.storage.results import Skipped, format_failures

_HASHES_PER_COMMIT = 200


@dataclass(frozen=True, eq=False, slots=True)
class ImageRecord:
    """An input image whose header has been read.

    `content_hash` identifies it. That equals `file_hash`, unless the project knows the same pixels under
    another hash; see identity.py.
    """

    input: InputImage
    content_hash: str
    size: tuple[int, int]
    file_hash: str
    pixel_hash: str | None = None

    def open_image(self) -> Photo:
        """Raises `UnreadableError`, now or on a later read, if the file is no longer this image."""
        if self.input.path:
            return open_verified(self.input.path, self.file_hash, self.pixel_hash)
        return Photo(self.input.source)


def index_images(
    inputs: Sequence[InputImage], database: Database, executor: ThreadExecutor, progress: ProgressTracker
) -> tuple[list[ImageRecord], list[Skipped]]:
    """Return the readable images and the others, both in input order."""
    known_files = database.images.read_file_hashes()
    results: dict[InputImage, ImageRecord | Skipped] = {}
    pending_signatures = {}
    for image in inputs:
        # The signature is read before the file, so a change in between invalidates it.
        signature = read_stat_signature(image.path) if image.path else ""
        if known := known_files.get((str(image.path), signature)):
            results[image] = ImageRecord(image, known.hash, known.size, known.hash)
        else:
            pending_signatures[image] = signature
    indexed = executor.map(_index_image, pending_signatures) if pending_signatures else ()
    tracked = progress.track(OPENING, indexed, len(pending_signatures))
    for batch in batched(zip(tracked, pending_signatures, strict=True), _HASHES_PER_COMMIT, strict=False):
        with database.begin_write():
            for result, image in batch:
                results[image] = result
                if isinstance(result, ImageRecord) and (signature := pending_signatures[image]):
                    database.images.save_file_hash(str(image.path), signature, result.file_hash, result.size)
    ordered = [results[image] for image in inputs]
    records = [result for result in ordered if isinstance(result, ImageRecord)]
    return records, [result for result in ordered if isinstance(result, Skipped)]


def require_valid_header(inputs: Sequence[InputImage]) -> None:
    failures = []
    for image in inputs:
        if isinstance(result := _index_image(image), ImageRecord):
            return
        failures.append(result)
    raise create_unreadable_error(failures)


def create_unreadable_error(failures: Sequence[Skipped]) -> InputError:
    return InputError(format_failures("No image could be read.", failures))


def _index_image(image: InputImage) -> ImageRecord | Skipped:
    try:
        opened = VerifiedPhoto(image.path) if image.path else Photo(image.source)
        file_hash = opened.compute_file_hash()
    except UnreadableError as error:
        return Skipped(image.name, error.cause)
    return ImageRecord(image, file_hash, opened.size, file_hash)
