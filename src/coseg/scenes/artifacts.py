"""The outputs of a parse besides its masks: graphs/, depth/, and a section of the report."""

import io
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from coseg.core.segmentation import Segmentation
from coseg.core.version import __version__
from coseg.io.images import fit_size
from coseg.scenes.depth import DEPTH_MAP_SIDE
from coseg.scenes.diagram import SceneDiagram
from coseg.scenes.grammar import Grammar
from coseg.scenes.graph import Scene, build_scene

MAX_DIAGRAM_COUNT = 200


def build_image_scene(segmentation: Segmentation, class_names: Mapping[int, str], grammar: Grammar) -> Scene:
    size = segmentation.runs.size
    instance_map = segmentation.runs.resize(fit_size(size, DEPTH_MAP_SIDE))
    return build_scene(
        instance_map, size, segmentation.instances, class_names, grammar, segmentation.depth_cue
    )


class SceneWriter:
    """An `ArtifactWriter` and a `ReportSection`. `reported_names` are the images that get a diagram."""

    template_path = Path(__file__).with_name("report_section.html.jinja")

    def __init__(
        self, grammar_text: str, class_names: Mapping[int, str], reported_names: Collection[str]
    ) -> None:
        self.fingerprint = ascii((__version__, grammar_text, class_names))
        self.reported_names = reported_names
        self._grammar, self._class_names = Grammar.parse(grammar_text), class_names
        self._reported_scenes: dict[str, Scene] = {}

    def list_paths(self, mask_name: str) -> tuple[str, str]:
        return f"graphs/{mask_name.removesuffix('.png')}.json", f"depth/{mask_name}"

    def encode_files(self, image_name: str, segmentation: Segmentation) -> tuple[bytes, bytes]:
        scene = self._get_scene(image_name, segmentation)
        levels = np.rint(255 * scene.depth / scene.depth.max()).astype(np.uint8)
        depth_png = io.BytesIO()
        Image.fromarray(levels).resize(scene.size, Image.Resampling.NEAREST).save(
            depth_png, "PNG", compress_level=1
        )
        return json.dumps({"photo": image_name} | scene.as_dict()).encode() + b"\n", depth_png.getvalue()

    def build_entry(self, image_name: str, mask_name: str, segmentation: Segmentation) -> dict[str, Any]:
        diagram = SceneDiagram.from_scene(self._get_scene(image_name, segmentation))
        return {"diagram": diagram, "graph_path": self.list_paths(mask_name)[0]}

    def _get_scene(self, image_name: str, segmentation: Segmentation) -> Scene:
        scene = self._reported_scenes.get(image_name) or build_image_scene(
            segmentation, self._class_names, self._grammar
        )
        if image_name in self.reported_names:
            self._reported_scenes[image_name] = scene
        return scene
