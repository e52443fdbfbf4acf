"""Recognizing an image by its pixels when the bytes of its file have changed.

An image is identified by the SHA-256 of the first file that had its pixels. A file with unknown bytes is
decoded for comparison only if it may replace a known image, so in a first run this module decodes nothing.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from coseg.core.errors import UnreadableError
from coseg.core.executor import ThreadExecutor
from coseg.pipeline.indexing import ImageRecord
from coseg.storage.cache import ImageCache
from coseg.storage.database import Database
from coseg.storage.previews import encode_thumbnail
from coseg.storage.results import PhotoResult


def resolve_content_hashes(
    database: Database,
    images: Sequence[ImageRecord],
    executor: ThreadExecutor,
    cache: ImageCache | None = None,
) -> list[ImageRecord]:
    """Return `images` with the `content_hash` and `pixel_hash` that `database` has for the same pixels.

    `database` is only read. A migrated one may lack an image's pixel hash; the previews in `cache` are then
    compared instead.
    """
    stored, rows = database.images.read_pixel_hashes(), database.images.read_rows()
    pixel_hashes = {content_hash: entry.hash for content_hash, entry in stored.items()}
    hash_by_name = {row.name: row.content_hash for row in rows}
    hash_by_file = {row.file_hash: row.content_hash for row in rows}
    corrected = {row.content_hash for row in database.corrections.read_rows()}
    known = {*pixel_hashes, *hash_by_name.values(), *corrected}
    hashes = [hash_by_file.get(image.file_hash, image.file_hash) for image in images]
    missing = known.difference(hashes)
    missing_sizes = {stored[content_hash].size for content_hash in missing & stored.keys()}

    def needs_decoding(image: ImageRecord, content_hash: str) -> bool:
        if content_hash in known:
            return content_hash not in pixel_hashes
        return image.size in missing_sizes or image.input.name in hash_by_name

    pending = [image for image, key in zip(images, hashes, strict=True) if needs_decoding(image, key)]
    computed = dict(zip(pending, _compute_pixel_hashes(pending, executor), strict=True))
    # Where several known images have the same pixels, a corrected one wins.
    hash_by_pixels: dict[str | None, str] = {
        pixel_hashes[key]: key for key in sorted(pixel_hashes, key=corrected.__contains__)
    }
    resolved = []
    for image, content_hash in zip(images, hashes, strict=True):
        pixel_hash = pixel_hashes.get(content_hash) or computed.get(image)
        match, previous = hash_by_pixels.get(pixel_hash, content_hash), hash_by_name.get(image.input.name)
        if content_hash not in known:
            if previous in pixel_hashes:
                is_previous = pixel_hashes[previous] == pixel_hash
            else:
                is_previous = bool(
                    previous and cache and _matches_preview(image, cache.read_preview(previous))
                )
            content_hash = previous if previous and is_previous else match
        elif content_hash not in corrected and match in corrected and match in missing:
            content_hash = match
        resolved.append(replace(image, content_hash=content_hash, pixel_hash=pixel_hash))
    return resolved


def save_missing_pixel_hashes(
    database: Database, executor: ThreadExecutor, image_id: int | None = None
) -> None:
    """Hash the corrected images of a migrated database, or only `image_id`, without waiting for a run."""
    image_ids = database.corrections.find_images_without_pixel_hash()
    if image_ids := [candidate for candidate in image_ids if image_id in (None, candidate)]:
        results = database.results.read_images({"ids": image_ids})
        for result, pixel_hash in zip(results, _compute_pixel_hashes(results, executor), strict=True):
            if pixel_hash:
                database.images.save_pixel_hash(result.content_hash, pixel_hash, result.size)


def _matches_preview(image: ImageRecord, preview: bytes | None) -> bool:
    """A preview is a deterministic function of the pixels, made from either a draft or a regular decode."""
    with suppress(UnreadableError):
        source = image.open_image()
        return preview is not None and preview in map(encode_thumbnail, (source.get_draft(), source))
    return False


def _compute_pixel_hashes(
    images: Sequence[ImageRecord | PhotoResult], executor: ThreadExecutor
) -> list[str | None]:
    """An image that cannot be decoded gives `None`."""

    def compute_pixel_hash(image: ImageRecord | PhotoResult) -> str | None:
        with suppress(UnreadableError):
            return image.open_image().compute_pixel_hash()
        return None

    if not images:
        return []
    return list(executor.map(compute_pixel_hash, images, lambda image: image.size[0] * image.size[1]))
