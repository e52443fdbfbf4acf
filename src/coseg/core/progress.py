"""Progress reporting, counted in images per stage."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

ProgressCallback = Callable[[str, int, int], None]
"""Called with the name of a stage, its count of completed images, and its total count."""

OPENING = "Opening"
DESCRIBING = "Describing"
SEGMENTING = "Cutting out"


class ProgressTracker:
    """Accumulates counts over batches. A stage's total grows with each batch beyond its expected count."""

    def __init__(self, progress: ProgressCallback | None) -> None:
        self._callback = progress
        self._completed_counts: Counter[str] = Counter()
        self._expected_counts: Counter[str] = Counter()

    def add_expected(self, stage: str, count: int) -> None:
        self._expected_counts[stage] += count

    def track[Item](
        self, stage: str, results: Iterable[Item], count: int, completed_count: int = 0
    ) -> Iterator[Item]:
        """Yield `count` results and report each. `completed_count` further images needed no work."""
        self._completed_counts[stage] += completed_count
        total = max(self._expected_counts[stage], self._completed_counts[stage] + count)
        if count or completed_count:
            self._report_progress(stage, total)
        for result in results:
            yield result
            self._completed_counts[stage] += 1
            self._report_progress(stage, total)

    def _report_progress(self, stage: str, total: int) -> None:
        if self._callback:
            self._callback(stage, self._completed_counts[stage], total)
