"""Writing the outputs that are derived from the results: a task's artifacts, and the report."""

from collections.abc import Mapping

from coseg.core.executor import ThreadExecutor
from coseg.io.images import ImageInput
from coseg.storage.artifacts import sync_artifacts
from coseg.storage.cache import ImageCache
from coseg.storage.database import Database
from coseg.storage.layout import OutputLayout


def write_report_and_artifacts(
    database: Database,
    layout: OutputLayout,
    cache: ImageCache,
    executor: ThreadExecutor,
    in_memory_images: Mapping[str, ImageInput],
    *,
    verify_files: bool = False,
) -> None:
    """Write the report and the artifacts if they are outdated or, with `verify_files`, may be missing."""
    # Only a scene parser stores a grammar. With it, parse graphs can be derived from the database alone.
    grammar = database.metadata.get("grammar")
    is_current = database.metadata.get("reported") == database.metadata.version
    if is_current and not (verify_files and (grammar is not None or not layout.report.exists())):
        return
    from coseg.report.html import write_report

    writer = None
    if grammar is not None:
        from coseg.scenes.artifacts import MAX_DIAGRAM_COUNT, SceneWriter

        reported = database.results.read_images(order="confidence", limit=MAX_DIAGRAM_COUNT)
        writer = SceneWriter(grammar, database.classes.read_names(""), {result.name for result in reported})
    sync_artifacts(database, layout, executor, writer)
    write_report(database, layout, cache, executor, in_memory_images, writer)
