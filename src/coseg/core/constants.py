"""Constants and option values. The CLI imports them without loading any method."""

from typing import Literal

UNLABELED = 255
"""The mask value of pixels without a label."""
MAX_CLASSES = 254
"""A mask has 8 bits, of which 0 is the background and 255 is unlabeled."""
MethodName = Literal["consensus", "multisearch", "miml"]
Quality = Literal["fast", "balanced", "best"]
SourceName = Literal["classical", "deep", "sam"]
SearchMode = Literal["multi", "single", "path", "published"]
Device = Literal["auto", "cpu", "cuda", "coreml"]
CutMethod = Literal[
    "auto",
    "mlrw",
    "slrw",
    "random-walker",
    "grf",
    "llgc",
    "spline",
    "local-spline",
    "graph-cut",
    "gmmrf",
    "geodesic",
]
CutQuality = Literal["balanced", "best"]
TextureMethod = Literal["auto", "texton"]
SceneStart = Literal["kmeans", "mean-shift", "graph"]
SceneStep = Literal["guidance", "bigrams", "grammar", "split-merge"]
DEFAULT_SCENE_CLUSTERS = 120
ExportFormat = Literal[
    "coco", "yolo", "yolo-boxes", "labelme", "voc", "colmap", "nerfstudio", "cutout", "binary", "csv"
]
EXPORT_MANIFEST_NAME = ".coseg-export.json"
"""Lists the files of an export, and excludes its directory from the input of a run."""
