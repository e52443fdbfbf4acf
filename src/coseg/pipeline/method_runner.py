"""The three passes of a method: describe a sample, fit a model to it, and segment each image.

Models and predictions are saved as they are made, so an interrupted run resumes where it stopped.
"""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from coseg.core.digest import compute_digest
from coseg.core.executor import ThreadExecutor, limit_native_threads
from coseg.core.progress import DESCRIBING, SEGMENTING, ProgressTracker
from coseg.core.rle import RunLengthMap
from coseg.core.segmentation import Instance
from coseg.discovery.method import Description, Example, Learned, Method, Teachable
from coseg.io.archives import pack_arrays, unpack_arrays
from coseg.io.images import fit_size
from coseg.networks.preparation import prepare_networks
from coseg.pipeline.annotations import LabeledImage, compute_label_digest
from coseg.pipeline.indexing import ImageRecord
from coseg.storage.cache import ImageCache
from coseg.storage.database import Database
from coseg.storage.group_state import CascadeStage
from coseg.storage.mask_files import MaskFileWriter
from coseg.storage.results import Skipped

if TYPE_CHECKING:
    from coseg.pipeline.dask_executor import DaskExecutor
    from coseg.pipeline.tasks import ImageTask, SegmentedImage

_COMMIT_INTERVAL_SECONDS = 0.5
_MAX_EXAMPLE_SIDE = 1024


class FittedModel(NamedTuple):
    """`sample_hashes` lists the training images if the model cannot be saved, and is otherwise empty."""

    key: str
    method: Method
    learned: Learned
    sample_hashes: list[str]

    @property
    def feature_weights(self) -> dict[str, float]:
        return {feature: float(weight) for feature, weight in self.learned.feature_weights.items()}


class StoredPrediction(NamedTuple):
    """A segmentation in the database, with the class ids of the model that predicted it."""

    segmentation_id: int
    instances: tuple[Instance, ...]


@dataclass(eq=False)
class MethodRunner:
    """Runs a method's passes, holding the pixels of a few images and the descriptions of one sample.

    Nothing heavy is imported, and no cluster is contacted, until there is work.

    Attributes:
        stack: Closes what the runner opens.
        scheduler: The address of a Dask scheduler, whose workers replace `executor` for per-image work.
        early_mask_names: The masks that `mask_writer` writes as soon as their image is segmented.
        failures: The cause for each image that could not be read, by content hash. Later passes skip them.
    """

    stack: ExitStack
    database: Database
    executor: ThreadExecutor
    progress: ProgressTracker
    cache: ImageCache | None
    scheduler: str | None = None
    mask_writer: MaskFileWriter | None = None
    early_mask_names: Collection[str] = ()
    failures: dict[str, str] = field(default_factory=dict)
    _descriptions: dict[str, Description] = field(default_factory=dict)
    _dask_executor: DaskExecutor | None = None
    _has_limited_threads: bool = False

    def filter_readable(self, images: Sequence[ImageRecord]) -> list[ImageRecord]:
        return [image for image in images if image.content_hash not in self.failures]

    def draw_sample(
        self, method: Method, images: Sequence[ImageRecord], priorities: Sequence[Collection[str]] = ()
    ) -> list[ImageRecord]:
        """Describe the readable images with the lowest hashes, and return them in input order.

        That is an unbiased sample that changes little when images are added, removed or renamed. The hashes
        in each of `priorities` are drawn before those that follow.
        """
        self._descriptions = {}
        queue = sorted(
            images,
            key=lambda image: (
                [image.content_hash not in hashes for hashes in priorities],
                image.content_hash,
            ),
        )
        while queue and (missing_count := method.sample_size - len(self._descriptions)) > 0:
            self.describe_images(method, queue[:missing_count])
            del queue[:missing_count]
        return [image for image in images if image.content_hash in self._descriptions]

    def describe_images(self, method: Method, images: Sequence[ImageRecord]) -> list[ImageRecord]:
        """Add the descriptions of `images` to those in memory. Returns the images that could be read."""
        from coseg.pipeline.tasks import ImageTask, describe_image

        tasks = [
            ImageTask(image)
            for image in self.filter_readable(images)
            if image.content_hash not in self._descriptions
        ]
        for image, description in self._run_tasks(DESCRIBING, method, partial(describe_image, method), tasks):
            self._descriptions[image.content_hash] = description
        return self.filter_readable(images)

    def fit_model(
        self,
        method: Method,
        config_fingerprint: str,
        sample: Sequence[ImageRecord],
        labeled_images: Sequence[LabeledImage] = (),
        first_discovered_id: int | None = None,
    ) -> FittedModel:
        """Fit a model to described images, or load it if it has been fitted before.

        `first_discovered_id` is the `others_from` of `Teachable.learn_from`.
        """
        hashes = [image.content_hash for image in sample]
        label_digest = compute_label_digest(labeled_images)
        key = compute_digest(config_fingerprint, method.cache_key, hashes, label_digest, first_discovered_id)
        if saved := self.load_model(method, key):
            return saved
        self._limit_threads()
        descriptions = [self._descriptions[content_hash] for content_hash in hashes]
        if not isinstance(method, Teachable):
            return FittedModel(key, method, method.learn(descriptions), hashes)
        examples = [
            Example(
                self._descriptions[image.content_hash],
                labels.resize(fit_size(image.size, _MAX_EXAMPLE_SIDE)).astype("uint8"),
            )
            for image, labels, _ in labeled_images
        ]
        learned = (
            method.learn_from(descriptions, examples, first_discovered_id)
            if examples
            else method.learn(descriptions)
        )
        self.database.models.save(key, method.cache_key, pack_arrays(method.save(learned)))
        return FittedModel(key, method, learned, [])

    def load_model(self, method: Method, key: str) -> FittedModel | None:
        """Return `None` for a model that is missing, corrupt, or in another version's format."""
        if isinstance(method, Teachable) and (content := self.database.models.load(key, method.cache_key)):
            with suppress(LookupError, TypeError, ValueError):
                return FittedModel(key, method, method.restore(unpack_arrays(content)), [])
        return None

    def restore_model(
        self, method: Method, stage: CascadeStage, images: Mapping[str, ImageRecord]
    ) -> FittedModel | None:
        """Load the model of `stage`, or fit it again if it was not saved and all its sample is present."""
        if not stage.sample_hashes and method.sample_size:
            return self.load_model(method, stage.model_key)
        sample = [images[content_hash] for content_hash in stage.sample_hashes if content_hash in images]
        if len(sample) < len(stage.sample_hashes) or len(self.draw_sample(method, sample)) < len(sample):
            return None
        self._limit_threads()
        learned = method.learn([self._descriptions[content_hash] for content_hash in stage.sample_hashes])
        return FittedModel(stage.model_key, method, learned, stage.sample_hashes)

    def segment_images(
        self,
        model: FittedModel,
        images: Sequence[ImageRecord],
        scribbles: Mapping[str, RunLengthMap],
        *,
        write_early: bool = False,
    ) -> dict[str, StoredPrediction]:
        """Return the predictions by content hash, in input order. Saved ones are not computed again."""
        from coseg.pipeline.tasks import ImageTask, segment_image

        saved_ids = self.database.models.read_predictions(model.key)
        tasks = [
            ImageTask(
                image,
                self._descriptions.get(image.content_hash),
                scribbles.get(image.content_hash),
                write_early and image.input.mask_name in self.early_mask_names,
            )
            for image in self.filter_readable(images)
            if image.content_hash not in saved_ids
        ]
        self._descriptions = {}
        function = partial(segment_image, model.method, model.learned)
        unsaved: list[tuple[ImageRecord, SegmentedImage]] = []
        commit_time = time.monotonic()
        try:
            for result in self._run_tasks(
                SEGMENTING, model.method, function, tasks, len(images) - len(tasks)
            ):
                unsaved.append(result)
                if time.monotonic() - commit_time > _COMMIT_INTERVAL_SECONDS:
                    batch, unsaved, commit_time = unsaved, [], time.monotonic()
                    self._save_predictions(model, batch)
        finally:
            self._save_predictions(model, unsaved)
        saved_ids = self.database.models.read_predictions(model.key)
        return self.load_predictions(
            {key: saved_ids[key] for image in images if (key := image.content_hash) in saved_ids}
        )

    def load_predictions(self, segmentation_ids: Mapping[str, int]) -> dict[str, StoredPrediction]:
        instances = self.database.segmentations.read_instances(segmentation_ids.values())
        return {key: StoredPrediction(row_id, instances[row_id]) for key, row_id in segmentation_ids.items()}

    def _save_predictions(self, model: FittedModel, batch: list[tuple[ImageRecord, SegmentedImage]]) -> None:
        database = self.database
        with database.begin_write():
            for image, (segmentation, pixel_hash, encoded_masks) in batch:
                database.images.save_pixel_hash(image.content_hash, pixel_hash, image.size)
                database.models.save_prediction(
                    model.key, image.content_hash, database.segmentations.add(segmentation)
                )
                if encoded_masks and self.mask_writer:
                    self.mask_writer.write_masks(image.input.mask_name, encoded_masks)

    def _limit_threads(self) -> None:
        if not self._has_limited_threads:
            self.stack.enter_context(limit_native_threads())
            self._has_limited_threads = True

    def _run_tasks[Result](
        self,
        stage: str,
        method: Method,
        function: Callable[[ImageCache | None, ImageTask], Result | Skipped],
        tasks: Sequence[ImageTask],
        finished_count: int = 0,
    ) -> Iterator[tuple[ImageRecord, Result]]:
        results: Any
        if self.scheduler and tasks:
            from coseg.pipeline.dask_executor import connect_scheduler

            if self._dask_executor is None:
                self._dask_executor = self.stack.enter_context(
                    connect_scheduler(self.scheduler, tasks[0].image.input.path)
                )
            results = self._dask_executor.map(
                partial(function, None), tasks, partial(prepare_networks, method)
            )
        else:
            from coseg.pipeline.tasks import estimate_pixel_cost

            self._limit_threads()
            if tasks:
                prepare_networks(method)
            results = self.executor.map(
                partial(function, self.cache), tasks, partial(estimate_pixel_cost, method)
            )
        self.stack.enter_context(closing(results))
        for result, task in zip(
            self.progress.track(stage, results, len(tasks), finished_count), tasks, strict=True
        ):
            if isinstance(result, Skipped):
                self.failures[task.image.content_hash] = result.cause
            else:
                yield task.image, result
