"""The CPU time of every feature on atypical inputs. `--limit N` selects the first N inputs."""

import json
import math
import shutil
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from PIL import Image

import coseg
from benchmarks.datasets import composed
from benchmarks.datasets.high_resolution import upscale_images, write_phone_group
from benchmarks.datasets.layout import (
    get_mask_directory,
    get_mask_path,
    list_paths,
    read_group,
    write_group,
)
from benchmarks.harness.context import Context
from benchmarks.harness.tables import Column, Row, define_columns, define_table
from benchmarks.harness.timing import measure_command, time_call
from coseg.core.executor import limit_native_threads
from coseg.editor.server import serve_project
from coseg.features.deep import DeepFeatures
from coseg.io.images import Photo
from coseg.networks.dinov2 import PATCH_SIDE

_RUN_VARIANTS: tuple[dict[str, Any], ...] = (
    {"quality": "fast"},
    {"quality": "best"},
    {"each": True},
    {"method": "multisearch"},
    {"method": "multisearch", "proposals": "classical"},
    {"method": "miml"},
)
_COMMON_FORMATS = ("coco", "yolo", "cutout")
_OTHER_FORMATS = ("yolo-boxes", "labelme", "voc", "colmap", "nerfstudio", "binary", "csv")
_DISTINCT_GROUPS = (
    *(("icoseg", name) for name in ("airshows", "alaskan", "balloon", "cheetah", "elephants", "ferrari")),
    *(("icoseg", name) for name in ("helicopter", "kendo", "panda", "pyramids", "statue", "stonehenge")),
    *(("icoseg", name) for name in ("taj-mahal", "windmill")),
    *(("msrc", name) for name in ("cat", "cow", "flowers", "sheep")),
    *(("pascal", name) for name in ("bus", "monitor")),
)
_THUMBNAIL_COUNT = 2000
_DECODED_IMAGE_COUNT = 6
_PATCH_COUNT = 600
_FAST_PATCH_COUNT = 360
_MAX_AUTO_TEXTURE_PIXELS = 20_000_000
"""Above this size, the texture method `auto` would dominate the benchmark's duration."""

COMMANDS = define_table(
    "Commands",
    "Each feature as a whole process, and as a call in a warm process. The lower bound is decoding each "
    "image once, plus one pass of the small network where the feature needs it. `cut` (from a box), "
    "`texture` (training included) and `scene parse` process the first image only. The thumbnails are run "
    "with `--quality fast`, and the HEIC images with `--each`.",
    "Input",
    "Command",
    *define_columns("CPU s", "Process", "Call", "Lower bound"),
    Column("Peak memory", "MB"),
)
ACCURACY = define_table(
    "Accuracy of those runs",
    "The HEIC images have no true masks.",
    "Input",
    *(Column(name, "score", 2) for name in ("IoU", "Mean class IoU")),
    *define_columns("count", "Predicted classes", "Matched instances"),
)
EDITOR = define_table(
    "Editor requests",
    "The requests that the page sends, without a browser. The gallery includes the first 24 thumbnails.",
    "Input",
    *define_columns(
        "CPU s", "Open the gallery", "Open an image", "Prepare its tools", "Edit and save", "Apply"
    ),
)


def _format_flags(options: Mapping[str, Any]) -> list[str]:
    flags = []
    for name, value in options.items():
        text = ",".join(map(str, value)) if isinstance(value, tuple) else value
        flags.append(f"--{name}" if value is True else f"--{name}={text}")
    return flags


class _Workload:
    """Measures the features on one group. `warm_commands` is shared, and has those already called once."""

    def __init__(self, context: Context, label: str, group: Path, warm_commands: set[str]) -> None:
        self._context, self._label, self._group, self._warm_commands = context, label, group, warm_commands
        self._paths, self._project_directory = list_paths(group), context.create_directory()
        self._is_large = len(self._paths) >= _THUMBNAIL_COUNT
        backbone = DeepFeatures(patch_count=_FAST_PATCH_COUNT if self._is_large else _PATCH_COUNT)
        blank_image = Photo(Image.new("RGB", (400, 300)))
        with limit_native_threads():
            self._network_seconds = min(time_call(backbone, blank_image).cpu_seconds for _ in range(4))
        self._decoding_seconds = fmean(
            time_call(lambda path: Photo(path).pixels(box=(0, 0, 1, 1)), path).cpu_seconds
            for path in self._paths[:_DECODED_IMAGE_COUNT]
        )

    def measure_project(self, formats: Sequence[str]) -> Iterator[Row]:
        options: dict[str, Any] = {"quality": "fast"} if self._is_large else {}
        mask_directory, project = get_mask_directory(self._group), self._project_directory
        if not mask_directory.exists():  # The HEIC images have no common object.
            options["each"] = True
        yield self.measure_feature("run", self._group, output=project, **options)
        if mask_directory.exists():
            score_options: dict[str, Any] = {"instances": True} if "objects" in self._label else {}
            scores = coseg.score(project, mask_directory, **score_options)
            matched_count = scores.instances.matched if scores.instances else None
            yield ACCURACY.create_row(
                self._label, scores.j, scores.mean_iou, len(coseg.Project(project).classes()), matched_count
            )
            yield self.measure_feature("score", project, mask_directory, output=None, **score_options)
        usage = measure_command("run", self._group, "-o", project, "--quiet", *_format_flags(options))
        yield COMMANDS.create_row(
            self._label, "`run`, repeated", usage.cpu_seconds, None, None, usage.peak_megabytes
        )
        for export_format in formats:
            yield self.measure_feature("export", project, format=export_format)
        yield self._measure_editor()

    def measure_single_image(self, scene_model: Path) -> Iterator[Row]:
        path, samples = self._paths[0], self._context.data_directory / "prague/samples/tm01"
        width, height = Photo(path).size
        box = (width // 10, height // 10, width * 4 // 5, height * 4 // 5)
        yield self.measure_feature("cut", path, output="mask.png", box=box)
        for method in ("texton",) if width * height > _MAX_AUTO_TEXTURE_PIXELS else ("auto", "texton"):
            yield self.measure_feature("texture", path, output="mask.png", samples=samples, method=method)
        yield self.measure_feature("scene parse", scene_model, path)

    def measure_feature(
        self, command: str, *inputs: Path, output: Path | str | None = "out", **options: Any
    ) -> Row:
        """`output` is a name in a new directory, or a `Path` to which only the process writes."""

        def create_outputs() -> list[Path]:
            return [] if output is None else [self._context.create_directory() / Path(output).name]

        title_options = {name: value for name, value in options.items() if name not in ("box", "samples")}
        title = " ".join([command, *_format_flags(title_options)])
        function: Any = reduce(getattr, command.split(), coseg)
        is_called = not (self._is_large and command == "run")
        if is_called and title not in self._warm_commands:  # Excludes imports and compilation.
            self._warm_commands.add(title)
            function(*inputs, *create_outputs(), **options)
        output_flags = [f"-o{path}" for path in ([output] if isinstance(output, Path) else create_outputs())]
        usage = measure_command(*command.split(), *inputs, *output_flags, *_format_flags(options))
        call_seconds = (
            time_call(function, *inputs, *create_outputs(), **options).cpu_seconds if is_called else None
        )
        lower_bound = self._compute_lower_bound(command, options)
        return COMMANDS.create_row(
            self._label, f"`{title}`", usage.cpu_seconds, call_seconds, lower_bound, usage.peak_megabytes
        )

    def _compute_lower_bound(self, command: str, options: Mapping[str, Any]) -> float:
        network_passes = float(
            command not in ("export", "score") and not {"classical", "texton"} & {*options.values()}
        )
        if command == "texture":  # Every pixel passes through three quarters of the network.
            network_passes *= 0.75 * math.prod(Photo(self._paths[0]).size) / (_PATCH_COUNT * PATCH_SIDE**2)
        image_count = len(self._paths) if command in ("run", "export", "score") else 1
        return image_count * (self._decoding_seconds + network_passes * self._network_seconds)

    def _measure_editor(self) -> Row:
        def send_request(path: str, body: object = None) -> Any:
            content = None if body is None else json.dumps(body).encode()
            request = urllib.request.Request(
                f"{address}api/{path}", content, {"content-type": "application/json"}
            )
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                return json.load(response) if "json" in response.headers["content-type"] else response.read()

        timestamps = [time.process_time()]
        with serve_project(coseg.Project(self._project_directory)) as address:
            send_request("project")
            images = send_request("photos")
            for image in images[:24]:
                send_request(f"photos/{image['id']}/thumbnail")
            timestamps.append(time.process_time())
            route = f"photos/{images[0]['id']}"
            send_request(f"{route}/picture")
            version_tag = send_request(f"{route}/objects")["stamp"]
            timestamps.append(time.process_time())
            send_request(f"{route}/view", {"view": [0, 0, *images[0]["size"]], "method": "auto"})
            timestamps.append(time.process_time())
            action = {"kind": "brush", "points": [[0, 0]], "radius": 3, "class_id": 1}
            version_tag = send_request(f"{route}/edit", {"stamp": version_tag, "action": action})["stamp"]
            send_request(f"{route}/save", {"stamp": version_tag})
            timestamps.append(time.process_time())
            send_request("apply", {})
            while (job := send_request("status")["job"])["state"] == "running":
                time.sleep(0.1)
            assert job["state"] == "done", job
            timestamps.append(time.process_time())
        return EDITOR.create_row(self._label, *np.diff(timestamps))


def _copy_largest_files(source: Path, count: int, directory: Path) -> Path:
    (group := directory / "images" / "group").mkdir(parents=True)
    for path in sorted(source.iterdir(), key=lambda path: path.stat().st_size)[-count:]:
        shutil.copy(path, group)
    return group


def _train_scene_model(context: Context) -> Path:
    rooms, model_path = context.data_directory / "rooms", context.create_directory() / "rooms.model"
    images = list_paths(rooms / "train/images")[:8]
    coseg.scene.train(
        images, list(map(get_mask_path, images)), model_path, classes=rooms / "classes.txt", grammar="indoor"
    )
    return model_path


def run_benchmark(context: Context) -> Iterator[Row]:
    cheetah_group = context.get_group("icoseg", "cheetah")
    cheetahs, paths = read_group(cheetah_group), list_paths(cheetah_group)
    balloons = composed.extract_cutouts(context.get_group("icoseg", "balloon"), 8)
    backgrounds = composed.extract_backgrounds(context.list_all_groups("icoseg")[3:6])
    multi_class_pairs = (
        pair
        for class_id, names in enumerate(_DISTINCT_GROUPS, 1)
        for pair in read_group(context.get_group(*names), 5, class_id)
    )
    group_writers: dict[str, Callable[[Path], Path]] = {
        "2 of 500 pixels": partial(write_group, pairs=cheetahs[:2]),
        "3 of 12 megapixels": partial(write_phone_group, pairs=upscale_images(paths[:3], 12.2)),
        "3 of 100 objects each": partial(
            write_group, pairs=composed.compose_dense_scenes(balloons, backgrounds, 10)
        ),
        "2 of 48 megapixels": partial(write_phone_group, pairs=upscale_images(paths[:2], 48)),
        "2 PNG of 12 megapixels": partial(write_group, pairs=upscale_images(paths[:2], 12.2), suffix=".png"),
        "3 HEIC": partial(_copy_largest_files, context.data_directory / "formats/heic", 3),
        "100 of 20 classes": partial(write_group, pairs=multi_class_pairs),
        "2,000 thumbnails": partial(
            write_group, pairs=composed.generate_thumbnails(cheetahs, _THUMBNAIL_COUNT, 128)
        ),
    }
    scene_model, warm_commands = _train_scene_model(context), set[str]()
    for label in context.apply_limit(group_writers):
        group = group_writers[label](context.create_directory())
        workload = _Workload(context, label, group, warm_commands)
        is_exhaustive = label in ("2 of 500 pixels", "3 of 12 megapixels")
        yield from workload.measure_project(_COMMON_FORMATS + (_OTHER_FORMATS if is_exhaustive else ()))
        for options in _RUN_VARIANTS if is_exhaustive else ():
            yield workload.measure_feature("run", group, **options)
        if is_exhaustive or label == "2 of 48 megapixels":
            yield from workload.measure_single_image(scene_model)
