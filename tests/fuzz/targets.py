"""Fuzz targets. Each creates valid input in a directory, and returns a function that mutates and reads it.

That function may raise `CosegError`. Otherwise its assertions must hold.
"""

import base64
import io
import json
import shutil
from functools import partial

import numpy as np
from PIL import Image, ImageDraw

import coseg
from coseg.core.text import is_valid_class_name
from coseg.editor.server import serve_project
from coseg.io.annotations import read_annotations
from coseg.io.archives import pack_arrays, unpack_arrays
from coseg.io.images import Photo
from coseg.io.masks import read_mask
from coseg.io.scribbles import read_scribbles, read_trimap
from coseg.scenes.grammar import read_indoor_grammar_text
from coseg.scenes.inputs import read_classes, read_grammar
from tests.conftest import ColorMethod, write_square_image
from tests.editor.test_server import Client
from tests.fixtures.compatibility import read_current_fixture
from tests.fuzz import mutations

SIZE = (80, 40)
IMAGE = np.random.default_rng(0).integers(60, 200, (40, 80, 3), np.uint8)


def write_file(path, data):
    path.write_bytes(data)
    return path


def write_mutated_json(random, path, content):
    data = json.dumps(mutations.mutate_json(random, content)).encode()
    return write_file(path, mutations.mutate_bytes(random, data) if random.random() < 0.1 else data)


def encode_image(image, format="PNG"):
    image.save(file := io.BytesIO(), format)
    return file.getvalue()


def fuzz_image_reader(read, directory, _):
    layer = Image.new("RGBA", SIZE)
    ImageDraw.Draw(layer).line([(5, 5), (60, 30)], "red", 3)
    ImageDraw.Draw(layer).line([(5, 35), (20, 35)], "white", 3)
    composite = Image.alpha_composite(Image.fromarray(IMAGE).convert("RGBA"), layer).convert("RGB")
    valid = [encode_image(composite, format) for format in ("PNG", "JPEG", "BMP", "TIFF", "PPM")]
    valid += [encode_image(layer, format) for format in ("PNG", "GIF", "WEBP")]

    def run_case(random):
        is_corrupt = random.random() < 0.4
        data = (
            mutations.mutate_bytes(random, random.choice(valid))
            if is_corrupt
            else mutations.generate_image_file(random, SIZE)
        )
        path = write_file(directory / "image", data)
        ids = read(path)
        assert ids.shape[:2] == Photo(path).size[::-1] and ids.dtype.kind in "ui" and ids.min() >= 0

    return run_case


fuzz_images = partial(fuzz_image_reader, lambda path: Photo(path).pixels())
fuzz_masks = partial(fuzz_image_reader, read_mask)
fuzz_scribbles = partial(fuzz_image_reader, lambda path: read_scribbles(path, Photo(IMAGE)).labels)
fuzz_trimaps = partial(fuzz_image_reader, lambda path: read_trimap(path, Photo(IMAGE)))


def fuzz_class_lists(directory, _):
    def run_case(random):
        data = mutations.mutate_text(random, "wall #ff0000\r\nfloor, #00ff00\r\ncafé table #0000ff\r\n")
        names = read_classes(write_file(directory / "classes.txt", data)).names
        assert len(set(names)) == len(names) > 1 and all(map(is_valid_class_name, names))

    return run_case


def fuzz_grammars(directory, _):
    names = ["wall", "floor", "table top", "legs"]

    def run_case(random):
        grammar = read_grammar(
            write_file(directory / "rooms.toml", mutations.mutate_text(random, read_indoor_grammar_text())),
            names,
        )
        assert grammar.build_compatibility_table(names).shape == (3, 4, 4)

    return run_case


def fuzz_annotations(content, directory, _):
    def run_case(random):
        dataset = read_annotations(write_mutated_json(random, directory / "a.json", content))
        for example in dataset.match_images(["a.png", "b.png"]).values():
            if example.size == SIZE:  # A run checks the size before it rasterizes.
                class_map, instance_map = example.rasterize()
                assert set(np.unique(class_map[instance_map > 0])) <= dataset.class_names.keys()

    return run_case


fuzz_coco = partial(
    fuzz_annotations,
    {
        "images": [{"id": 1, "file_name": "a.png", "width": 80, "height": 40}],
        "categories": [{"id": 1, "name": "cup"}, {"id": 2, "name": "coin"}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "segmentation": [[2, 2, 30, 2, 30, 20]]},
            {"image_id": 1, "category_id": 2, "segmentation": {"size": [40, 80], "counts": [100, 50, 3050]}},
            {"image_id": 1, "category_id": 2, "segmentation": {"size": [40, 80], "counts": "T3b1Zo2"}},
        ],
    },
)
_MASK_PNG = base64.b64encode(encode_image(Image.new("1", (4, 4), 1))).decode()
fuzz_labelme = partial(
    fuzz_annotations,
    {
        "imagePath": "a.png",
        "imageWidth": 80,
        "imageHeight": 40,
        "shapes": [
            {"label": "cup", "points": [[2, 2], [30, 2], [30, 20]], "group_id": 1},
            {"label": "2", "shape_type": "circle", "points": [[50, 20], [55, 20]]},
            {"label": "cup", "shape_type": "rectangle", "points": [[60, 2], [70, 9]]},
            {"label": "cup", "shape_type": "mask", "points": [[1, 30], [4, 33]], "mask": _MASK_PNG},
        ],
    },
)


def fuzz_model_file(model_type, name, load_and_segment, directory, _):
    valid = read_current_fixture(model_type, name)
    expected = load_and_segment(write_file(directory / "model", valid)).photos[0].revision

    def run_case(random):
        is_corrupt = random.random() < 0.3
        data = (
            mutations.mutate_bytes(random, valid)
            if is_corrupt
            else pack_arrays(mutations.mutate_arrays(random, unpack_arrays(valid)))
        )
        (result,) = load_and_segment(write_file(directory / "model", data)).photos
        assert 0 <= result.confidence <= 1.001
        assert not is_corrupt or result.revision == expected

    return run_case


fuzz_texture_models = partial(
    fuzz_model_file, "texture", "texton.model", lambda path: coseg.texture(IMAGE, model=path, workers=1)
)
fuzz_scene_models = partial(
    fuzz_model_file,
    "scene",
    "plain.model",
    lambda path: coseg.scene.parse(path, IMAGE, clusters=8, workers=1),
)


def create_project(directory):
    for shade, (name, colors) in enumerate({"a.png": "rr", "b.png": "rg", "c.png": "g r"}.items()):
        write_square_image(directory / "photos" / name, colors, 100 + shade)
    project = coseg.Project.start(directory / "photos", directory / "out", method=ColorMethod())
    result = project.photos()[0]
    project.save(result.id, result.instance_map, {1: 1, 2: 2}, result.revision)
    return project


def fuzz_transforms(directory, _):
    project = create_project(directory)
    frames = [{"file_path": f"photos/{name}.png", "depth_file_path": "d/1.png"} for name in "ab"]
    content = {"frames": frames, "ply_file_path": "points.ply", "train_filenames": ["photos/a.png"]}

    def run_case(random):
        path = write_mutated_json(random, directory / "transforms.json", content)
        destination = coseg.export(
            project.out, directory / "scene", "nerfstudio", transforms=path, workers=1
        ).dest
        written = json.loads((destination / path.name).read_bytes())["frames"]
        assert written and all((destination / frame["mask_path"]).is_file() for frame in written)

    return run_case


def prepare_corruption(pattern, directory):
    """Return a function that corrupts one file in a fresh copy of a project, and the project's masks."""
    project = create_project(directory)
    project.apply()
    shutil.copytree(project.out, directory / "valid")

    def corrupt_file(random):
        shutil.rmtree(project.out)
        shutil.copytree(directory / "valid", project.out)
        path = random.choice(sorted(project.out.glob(pattern)))
        path.write_bytes(mutations.mutate_bytes(random, path.read_bytes()))

    return corrupt_file, read_masks(project)


def read_masks(project):
    return [result.segmentation.mask.tolist() for result in project.each()]


def fuzz_databases(directory, _):
    corrupt_file, expected = prepare_corruption("coseg.sqlite", directory)

    def run_case(random):
        corrupt_file(random)
        project = coseg.Project(directory / "out", ColorMethod())
        assert read_masks(project) == expected
        coseg.export(project.out, project.out / "objects.csv", "csv", workers=1)
        project.undo_apply()
        project.apply()
        coseg.run(directory / "photos", project.out, method=ColorMethod(), workers=1)
        assert read_masks(project)[0] == expected[0]

    return run_case


def fuzz_caches(directory, _):
    corrupt_file, expected = prepare_corruption("cache/*/*", directory)

    def run_case(random):
        corrupt_file(random)
        (directory / "out" / "report.html").unlink()
        assert (
            read_masks(coseg.Project.start(directory / "photos", directory / "out", method=ColorMethod()))
            == expected
        )

    return run_case


def fuzz_editor_requests(directory, stack):
    client = Client(stack.enter_context(serve_project(create_project(directory))))
    image_route, line = client.get_image_route("b.png"), {"points": [[5, 5], [30, 20], [60, 9]]}
    target_fields = {"class_id": 1, "target": None, "new": False}
    actions = [
        {
            "kind": "stroke",
            "radius": 2,
            "method": "geodesic",
            "view": [0, 0, 80, 40],
            **line,
            **target_fields,
        },
        {"kind": "box", "box": [20, 5, 22, 30], "method": "geodesic", **target_fields},
        {"kind": "brush", "radius": 2, **line, **target_fields},
        {"kind": "outline", **line, **target_fields},
        {"kind": "split", **line},
        {"kind": "reclass", "objects": [1], "class_id": 2},
        *({"kind": kind, "objects": [1, 2]} for kind in ("merge", "delete")),
        *({"kind": kind} for kind in ("undo", "redo")),
    ]

    def run_case(random):
        stamp = client(f"{image_route}/objects")["stamp"]
        path_id = random.choice([0, 0, 1, 1, 2, -1, 255, 10**30, "x"])
        path, body = random.choice(
            [
                *((f"{image_route}/edit", {"stamp": stamp, "action": action}) for action in actions),
                (
                    f"{image_route}/verdict",
                    {"stamp": stamp, "verdict": random.choice(["accept", "reopen", "reset"])},
                ),
                (f"{image_route}/view", {"view": [0, 0, 80, 40], "method": "geodesic"}),
                (f"{image_route}/wire", {"anchor": [3, 3], "point": [50, 20], "halvings": 1}),
                (f"photos/{path_id}/{random.choice(['picture', 'thumbnail', 'objects'])}", None),
                (f"groups/{path_id}/classes", {"name": "cup"}),
                (f"groups/0/classes/{path_id}/rename", {"name": "mug"}),
            ]
        )
        status, response = client.send(f"api/{path}", body and mutations.mutate_json(random, body))
        assert status in (200, 400, 404, 405, 409, 422) and response
        state = client(f"{image_route}/objects")
        assert client(f"{image_route}/save", {"stamp": state["stamp"]})["stamp"]
        assert set(state["patch"]["ids"]) - {0} == {instance["id"] for instance in state["objects"]}

    return run_case
