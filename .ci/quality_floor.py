"""Fail if a default run on a real group scores below its minimum: python .ci/quality_floor.py DATA"""

import sys
import tempfile
from pathlib import Path

import coseg

# Each minimum is slightly below the group's score. It detects regressions, and is not a benchmark result.
MINIMUM_SCORES = [
    ("icoseg", "ferrari", "j", 0.85),
    ("icoseg", "kite-panda", "j", 0.95),
    ("icoseg", "liverpool", "j", 0.82),
    ("icoseg", "statue", "j", 0.92),
    ("msrc", "cow", "j", 0.78),
    ("pascal", "bus", "j", 0.83),
    ("mixed", "zoo-and-strays", "mean_iou", 0.89),
    ("mixed", "farm", "mean_iou", 0.81),
]


def main(data_directory: Path) -> int:
    has_failed = False
    for dataset, group, metric, minimum_score in MINIMUM_SCORES:
        with tempfile.TemporaryDirectory() as output_directory:
            coseg.run(data_directory / dataset / "images" / group, output_directory)
            score = getattr(coseg.score(output_directory, data_directory / dataset / "masks" / group), metric)
        status = "ok  " if score >= minimum_score else "FAIL"
        print(f"{status} {dataset}/{group}: {metric} {score:.3f}, minimum {minimum_score}")
        has_failed |= score < minimum_score
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
