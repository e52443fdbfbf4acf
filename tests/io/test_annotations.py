import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from coseg.core.errors import InputError
from coseg.io.annotations import coco_rle, is_annotation_path, read_annotations

SQUARE = [[2, 2, 12, 2, 12, 12, 2, 12]]


def create_coco(segmentation=SQUARE, category=(7, "veau é"), **fields):
    return {
        "images": [{"id": n, "file_name": f"images/a/{n}.jpg", "width": 30, "height": 20} for n in (1, 2)],
        "categories": [{"id": category[0], "name": category[1]}, {"id": 99, "name": "unused"}],
        "annotations": [{"image_id": 1, "category_id": category[0], "segmentation": segmentation} | fields],
    }


def create_labelme(*shapes, path="1.jpg"):
    keys = "label", "shape_type", "points", "group_id"
    entries = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    return {"imagePath": path, "imageWidth": 30, "imageHeight": 20, "shapes": entries}


@pytest.fixture
def save_json(tmp_path):
    def save_json(content, name="file.json", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content, ensure_ascii=False), encoding)
        return path

    return save_json


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_coco_keeps_ids_and_rasterizes_at_pixel_corners(save_json, encoding):
    dataset = read_annotations(save_json(create_coco(), encoding=encoding))
    assert dataset.class_names == {7: "veau é"}
    ((name, example),) = dataset.match_images(["a/1.jpg", "a/2.jpg", "b/1.jpg"]).items()
    class_map, instance_map = example.rasterize()
    assert (name, example.size) == ("a/1.jpg", (30, 20))
    assert (class_map[2:12, 2:12] == 7).all()
    assert class_map.sum() == 700
    assert instance_map.sum() == 100


def test_coco_crowd_with_uncompressed_rle_gets_its_class(save_json):
    path = save_json(create_coco({"size": [20, 30], "counts": [20, 40, 540]}, iscrowd=1))
    class_map, _ = read_annotations(path).examples[0].rasterize()
    assert (class_map[:, 1:3] == 7).all()
    assert class_map.sum() == 7 * 40


@pytest.mark.parametrize(
    ("category", "names"), [((0, "cow"), {1: "cow"}), ((1203, "cow"), {1: "cow"}), ((5, "_background_"), {})]
)
def test_out_of_range_and_reserved_ids_are_reassigned(save_json, category, names):
    assert read_annotations(save_json(create_coco(category=category))).class_names == names


def test_smaller_coco_instance_covers_larger(save_json):
    content = create_coco()
    content["annotations"].append(
        {"image_id": 1, "category_id": 99, "segmentation": [[0, 0, 30, 0, 30, 20, 0, 20]]}
    )
    class_map, _ = read_annotations(save_json(content)).examples[0].rasterize()
    assert [(class_map == class_id).sum() for class_id in (7, 99)] == [100, 500]


def test_coco_rle_matches_pycocotools():
    rng = np.random.default_rng(0)
    for density in (0.01, 0.5, 0.99, 1):
        for top in (0, 7):
            mask = np.zeros((90, 70), bool)
            mask[top:, 5:] = rng.random((90 - top, 65)) < density
            compressed = coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
            assert coco_rle.encode(mask[top:, 5:], (5, top), (70, 90)) == compressed
            assert np.array_equal(coco_rle.decode(compressed, (70, 90)), mask)


def test_labelme_shapes_groups_and_ids_are_read(save_json, tmp_path):
    save_json(
        create_labelme(
            ("sheep", "rectangle", [[5, 5], [0, 0]], 1),
            ("sheep", "polygon", [[10, 0], [14, 0], [14, 4], [10, 4]], 1),
            ("cow", "circle", [[20, 12], [23, 12]]),
            ("class 9", "rectangle", [[0, 18], [1, 19]]),
            ("__ignore__", "rectangle", [[28, 0], [29, 1]]),
            ("nose", "point", [[3, 3]]),
            path="..\\..\\images\\1.jpg",
        ),
        "a/1.json",
    )
    save_json(create_labelme(path="2.jpg"), "2.json")
    save_json({"some": "settings"}, "other.json")
    (tmp_path / "._2.json").write_bytes(b"\0\5\26\7")
    assert is_annotation_path(tmp_path)
    dataset = read_annotations(tmp_path, {1: "sheep", 2: "goat"})
    assert dataset.class_names == {1: "sheep", 3: "cow", 9: "class 9"}
    matched = dataset.match_images(["a/1.jpg", "b/1.jpg", "2.jpg"])
    class_map, instance_map = matched["a/1.jpg"].rasterize()
    assert [(class_map == class_id).sum() for class_id in (1, 9, 255)] == [36 + 25, 4, 4]
    assert class_map[12, 20] == 3
    assert np.array_equal(instance_map == 1, class_map == 1)
    assert not instance_map[class_map == 255].any()
    assert not matched["2.jpg"].rasterize()[0].any()


def test_unrelated_json_is_not_annotation_path(save_json, tmp_path):
    save_json([1, 2])
    assert not is_annotation_path(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (create_coco([]), "box but no segmentation"),
        (create_coco([[0, 0, 1e12, 0, 5, 5]]), "in or near its image"),
        (create_coco({"size": [30, 20], "counts": [600]}), "differs in size"),
        (create_coco({"size": [20, 30], "counts": [5, 5]}), "do not add up"),
        (create_coco({"size": [20, 30], "counts": "1o"}), "not a compressed COCO RLE"),
        (create_coco(image_id=3), "image_id 3"),
        (create_coco(category_id=3), "category_id 3"),
        (create_coco() | {"images": None}, "wrong type"),
        ({"annotations": []}, "'categories' is missing"),
        ([{"image_id": 1}], "no COCO or LabelMe"),
        (create_labelme(("cow", "point", [[1, 1]])), "only points and lines"),
        (create_labelme(("cow", "star", [[1, 1]])), "unknown type"),
        (create_labelme() | {"imageWidth": 10**9}, "not a supported image size"),
        (create_labelme(path="9.jpg"), "9.jpg in .* matches no image"),
        (create_labelme(), "matches both a/1.jpg and b/1.jpg"),
    ],
)
def test_errors_name_annotation_file(save_json, content, message):
    with pytest.raises(InputError, match=message) as caught:
        for example in read_annotations(save_json(content)).match_images(["a/1.jpg", "b/1.jpg"]).values():
            example.rasterize()
    assert "file.json" in str(caught.value)


def test_two_examples_for_one_image_are_rejected(save_json, tmp_path):
    save_json(create_labelme(), "1.json")
    save_json(create_labelme(), "1 copy.json")
    with pytest.raises(InputError, match=r"are both for 1\.jpg"):
        read_annotations(tmp_path).match_images(["1.jpg"])
