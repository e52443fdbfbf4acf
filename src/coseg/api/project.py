"""`coseg.Project`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from typing import Any, Unpack

from coseg.core.constants import Device
from coseg.core.errors import ConflictError, InputError, OptionError
from coseg.core.executor import ThreadExecutor
from coseg.core.progress import ProgressCallback
from coseg.core.text import escape_unprintable
from coseg.core.types import Array
from coseg.core.validation import check_type, validate_arguments
from coseg.discovery.method import Method
from coseg.io.files import PathInput
from coseg.pipeline import class_editing, editing
from coseg.pipeline.config import RunConfig
from coseg.pipeline.history import undo_last_apply, undo_last_step
from coseg.pipeline.identity import save_missing_pixel_hashes
from coseg.pipeline.inputs import ImageCollection
from coseg.pipeline.outputs import write_report_and_artifacts
from coseg.storage.cache import DEFAULT_CACHE_GIGABYTES, ImageCache
from coseg.storage.database import Database, open_finished_database
from coseg.storage.layout import OutputLayout
from coseg.storage.mask_files import MaskFileWriter
from coseg.storage.previews import Preview, create_preview
from coseg.storage.repositories.results import ResultFilters, ResultOrder
from coseg.storage.results import ObjectClass, PhotoResult, ProjectStep

_PAGE_SIZE = 200


class Project:
    """The output directory of a finished run, to read and correct.

    Any number of threads and processes may share one. A change is on disk when its method returns. A method
    that changes one image takes the `revision` that the change is based on, returns a snapshot of the image,
    and raises `ConflictError` if its masks have changed since. A project-wide operation raises `BusyError`
    while a run or another such operation is in progress.

    Args:
        out: The output directory.
        method: The run's method object, if it had one. Only `apply` needs it.
        device: Where `apply` runs the networks. By default it is the run's device.

    Raises:
        InputError: No run has finished in `out`, or its database is damaged.
    """

    @validate_arguments
    def __init__(self, out: PathInput, method: Method | None = None, device: Device | None = None) -> None:
        self.out = Path(out).absolute()
        self._layout, self._executor = OutputLayout(self.out), ThreadExecutor()
        self._method, self._device = method, device
        with open_finished_database(self._layout) as database:
            database.verify_integrity()
            MaskFileWriter(database, self._layout).recover_files(self._executor)
            if self._layout.is_writable:
                save_missing_pixel_hashes(database, self._executor)
        self._cache = ImageCache(
            self._layout.cache, self.settings.get("cache_limit", DEFAULT_CACHE_GIGABYTES)
        )
        self._cached_config: tuple[dict[str, Any], RunConfig] | None = None

    @classmethod
    def start(cls, photos: ImageCollection, out: PathInput, **options: Any) -> Project:
        """Call `coseg.run` with these arguments, and open its output directory."""
        from coseg.api.running import run  # Exports use this class too, and need none of the run's modules.

        run(photos, out, **options)
        method = options.get("method")
        return cls(out, None if isinstance(method, str) else method)

    @staticmethod
    @validate_arguments
    def exists(path: PathInput) -> bool:
        """Return whether `path` is the output directory of a run."""
        return OutputLayout(Path(path)).database.is_file()

    @property
    def settings(self) -> dict[str, Any]:
        """The version, the method and the options of the last run."""
        with self._begin_read() as database:
            return database.results.read_settings()

    @property
    def version(self) -> int:
        """Increases with every change to the project, by any process."""
        with self._begin_read() as database:
            return database.metadata.version

    @property
    def history(self) -> tuple[ProjectStep, ...]:
        """The applies, merges and deletes that can be undone, oldest first."""
        with self._begin_read() as database:
            return database.steps.read_history()

    @property
    def can_apply(self) -> bool:
        """Whether the run's method learns from corrections."""
        try:
            return self._get_config(self.settings).is_teachable
        except InputError:
            return False

    @property
    def can_undo_apply(self) -> bool:
        return any(step.kind == "apply" for step in self.history)

    def groups(self) -> list[str]:
        """Return the subdirectories of a run with `per_folder`, and otherwise one empty name."""
        with self._begin_read() as database:
            return database.groups.list_names()

    @validate_arguments
    def classes(self, group: str = "") -> tuple[ObjectClass, ...]:
        """Return all classes of `group` by id, including those without instances."""
        with self._begin_read() as database:
            return database.results.read_classes(group)

    def count(self, **filters: Unpack[ResultFilters]) -> int:
        """Return the number of images that match `filters`."""
        _validate_filters(filters)
        with self._begin_read() as database:
            return len(database.results.read_revisions(filters))

    @validate_arguments
    def photos(
        self,
        order: ResultOrder = "name",
        offset: int = 0,
        limit: int | None = None,
        **filters: Unpack[ResultFilters],
    ) -> list[PhotoResult]:
        """Return a page of results, without loading their masks. By `confidence`, the lowest is first."""
        _validate_filters(filters)
        for name, value in {"offset": offset, "limit": limit}.items():
            if value is not None and value < 0:
                raise OptionError(name, f"must be 0 or more, not {value}.")
        with self._begin_read() as database:
            return database.results.read_images(filters, order=order, offset=offset, limit=limit)

    @validate_arguments
    def photo(self, id: int) -> PhotoResult:
        """Return a snapshot of an image's result. It holds its masks, so later changes do not affect it."""
        with self._begin_read() as database:
            return self._read_snapshot(database, id)

    def each(self, **filters: Unpack[ResultFilters]) -> Iterator[PhotoResult]:
        """Yield snapshots in order of name, loading a page at a time."""
        _validate_filters(filters)
        return self._iterate_snapshots(filters)

    def preview(self, id: int) -> Preview:
        """Return a thumbnail of an image, with the contours of its instances."""
        return create_preview(self.photo(id), self._cache)

    @validate_arguments
    def save(
        self,
        id: int,
        instance_map: Array,
        classes: Mapping[int, int],
        revision: int,
        write_masks: bool = True,
    ) -> PhotoResult:
        """Replace an image's instances with an edit.

        Args:
            id: The image's id.
            instance_map: Integer instance ids of shape (height, width), from 0 to 65,535. They are kept.
            classes: The class id of each instance id.
            revision: The revision that the edit is based on.
            write_masks: If false, return once the edit is committed, and leave the PNGs to `write_masks()`.

        Raises:
            InputError: The map has the wrong size or dtype, or an instance has no existing class.
        """
        segmentation = editing.create_segmentation(instance_map, classes)
        return self._change_image(
            id,
            revision,
            lambda database, image: editing.set_correction(database, image, segmentation, is_edited=True),
            write_masks,
        )

    @validate_arguments
    def accept(self, id: int, revision: int, accepted: bool = True) -> PhotoResult:
        """Mark an image's result as correct, so that no run or apply changes it; or unmark it."""
        return self._change_image(
            id, revision, lambda database, image: editing.set_accepted(database, image, accepted)
        )

    @validate_arguments
    def reset(self, id: int, revision: int) -> PhotoResult:
        """Discard an image's correction."""
        return self._change_image(
            id, revision, lambda database, image: editing.set_correction(database, image, None)
        )

    @validate_arguments
    def restore(self, id: int, snapshot: PhotoResult, revision: int, write_masks: bool = True) -> PhotoResult:
        """Restore the masks and state of `snapshot`. A replaced automatic mask becomes an edit."""
        return self._change_image(
            id,
            revision,
            lambda database, image: editing.restore_snapshot(database, image, snapshot),
            write_masks,
        )

    @validate_arguments
    def add_class(self, name: str | None = None, group: str = "") -> ObjectClass:
        """Add a class to `group`, and return it."""
        with open_finished_database(self._layout) as database, database.begin_versioned_write():
            class_id = class_editing.add_class(database, group, name)
            return next(added for added in database.results.read_classes(group) if added.id == class_id)

    @validate_arguments
    def rename_class(self, class_id: int, name: str, group: str = "") -> None:
        """Raises `InputError` if `name` is invalid, or is that of another class."""
        with open_finished_database(self._layout) as database, database.begin_versioned_write():
            class_editing.rename_class(database, group, class_id, name)

    @validate_arguments
    def merge_classes(self, class_id: int, into: int, group: str = "") -> None:
        """Give the instances of `class_id` the class `into`, in every image, including corrected ones."""
        self._change_project(lambda database: class_editing.remove_class(database, group, class_id, into))

    @validate_arguments
    def delete_class(self, class_id: int, group: str = "") -> None:
        """Erase the instances of `class_id` from every image, including corrected ones."""
        self._change_project(lambda database: class_editing.remove_class(database, group, class_id, None))

    @validate_arguments
    def apply(self, progress: ProgressCallback | None = None) -> list[int]:
        """Fit a model to the edited and accepted images, and segment the others again.

        Args:
            progress: As for `coseg.run`. Nothing changes until the end, so it may raise to cancel.

        Returns:
            The ids of the images whose masks changed.

        Raises:
            InputError: No image is corrected, a corrected one is missing, or the method cannot learn.
        """
        from coseg.pipeline.apply import apply_corrections

        with self._lock_project() as database:
            config = self._get_config(database.results.read_settings())
            return apply_corrections(database, config, self._cache, self._executor, progress)

    @validate_arguments
    def undo(self, step_id: int | None = None) -> list[int]:
        """Undo the last step of `history`. Edits made since are kept.

        Args:
            step_id: The id that the last step is expected to have.

        Returns:
            The ids of the images whose masks changed.

        Raises:
            InputError: `history` is empty.
            ConflictError: `step_id` is not that of the last step.
        """
        return self._change_project(lambda database: undo_last_step(database, step_id))

    def undo_apply(self) -> list[int]:
        """Undo the last `apply`, but no later edit, merge or delete. Returns the ids of changed images."""
        return self._change_project(undo_last_apply)

    def write_masks(self) -> None:
        """Bring masks/ and instances/ up to date."""
        with open_finished_database(self._layout) as database:
            MaskFileWriter(database, self._layout).sync_files(self._executor)

    def write_report(self) -> None:
        """Bring report.html, and a parse's graphs and depth maps, up to date."""
        with open_finished_database(self._layout) as database:
            write_report_and_artifacts(database, self._layout, self._cache, self._executor, {})

    def _get_config(self, settings: dict[str, Any]) -> RunConfig:
        """The configuration is cached because it holds the method, and so the loaded networks."""
        if self._device:
            settings = settings | {"device": self._device}
        if not self._cached_config or self._cached_config[0] != settings:
            self._cached_config = settings, RunConfig.from_settings(settings, self._method)
        return self._cached_config[1]

    def _iterate_snapshots(self, filters: ResultFilters) -> Iterator[PhotoResult]:
        with self._begin_read() as database:
            image_ids = database.results.read_revisions(filters)
        for page_ids in batched(image_ids, _PAGE_SIZE, strict=False):
            with self._begin_read() as database:
                page = database.results.read_images({"ids": page_ids}, with_masks=True)
            yield from page

    def _read_snapshot(self, database: Database, image_id: int) -> PhotoResult:
        results = database.results.read_images({"ids": [image_id]}, with_masks=True)
        if not results:
            raise InputError(f"There is no image {image_id} in {escape_unprintable(self.out)}.")
        return results[0]

    @contextmanager
    def _begin_read(self) -> Iterator[Database]:
        with open_finished_database(self._layout) as database, database.begin_read():
            yield database

    @contextmanager
    def _lock_project(self) -> Iterator[Database]:
        with open_finished_database(self._layout) as database, self._layout.acquire_lock():
            yield database
            MaskFileWriter(database, self._layout).sync_files(self._executor)

    def _change_project(self, change: Callable[[Database], object]) -> list[int]:
        """Run `change` in one transaction, and return the ids of the images that it changed."""
        with self._lock_project() as database, database.begin_versioned_write():
            revisions = database.results.read_revisions()
            change(database)
            database.delete_unreferenced_rows()
            return database.results.list_changed_ids(revisions)

    def _change_image(
        self,
        image_id: int,
        revision: int,
        change: Callable[[Database, PhotoResult], None],
        write_masks: bool = True,
    ) -> PhotoResult:
        with open_finished_database(self._layout) as database:
            with database.begin_versioned_write():
                image = self._read_snapshot(database, image_id)
                if image.revision != revision:
                    raise ConflictError(
                        f"{escape_unprintable(image.name)} has been changed elsewhere. Load it again."
                    )
                change(database, image)
                image = self._read_snapshot(database, image_id)
            save_missing_pixel_hashes(database, self._executor, image_id)
            if write_masks:
                MaskFileWriter(database, self._layout).sync_files(self._executor)
        return image


def _validate_filters(filters: ResultFilters) -> None:
    annotations = ResultFilters.__annotations__
    for name, value in filters.items():
        if name not in annotations:
            raise OptionError(name, f"is not a filter. The filters are {', '.join(annotations)}.")
        check_type(name, value, annotations[name])
