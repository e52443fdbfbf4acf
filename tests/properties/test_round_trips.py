"""A mask round-trips through every storage and export format."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, floating_dtypes, integer_dtypes
from PIL import Image

import coseg
from coseg.core.rle import RunLengthMap
from coseg.core.segmentation import Segmentation
from coseg.io.annotations import coco_rle, read_annotations
from coseg.io.archives import pack_arrays, unpack_arrays
from coseg.io.masks import encode_mask, read_mask
from coseg.storage.database import open_database
from tests.conftest import ColorMethod

SHAPES = array_shapes(min_dims=2, max_dims=2, max_side=14)
SIZE = (9, 12)


def id_maps(*ids, shape=SHAPES):
    return arrays(np.uint16, shape, elements=st.sampled_from(ids), fill=st.sampled_from(ids) | st.nothing())


@given(id_maps(0, 1, 2, 254, 255, 256, 65535))
def test_instance_ids_round_trip_through_png(ids):
    assert np.array_equal(Image.open(io.BytesIO(encode_mask(ids))), ids)


@given(id_maps(0, 1, 2, 3, 127, 200, 254))
def test_encoded_masks_keep_ids_in_read_mask(ids):
    assert np.array_equal(read_mask(Image.open(io.BytesIO(encode_mask(ids)))), ids)


@given(id_maps(0, 1, 2, 300, 65535), st.dictionaries(st.sampled_from([0, 1, 2, 300]), st.integers(0, 3)))
def test_remap_matches_dense_remapping(ids, new_ids):
    remapped = RunLengthMap.from_bytes(RunLengthMap.from_array(ids).remap(new_ids).to_bytes())
    expected = np.vectorize(lambda old_id: new_ids.get(old_id, int(old_id)))(ids)
    assert np.array_equal(remapped.decode(), expected)
    assert remapped.compute_digest() == RunLengthMap.from_array(expected).compute_digest()


@given(id_maps(0, 1), st.tuples(*[st.sampled_from([0, 0, 1, 40])] * 4))
def test_coco_rle_of_crop_decodes_to_full_mask(crop, margins):
    left, top, right, bottom = margins
    full_mask = np.pad(crop > 0, [(top, bottom), (left, right)])
    size = full_mask.shape[::-1]
    assert np.array_equal(coco_rle.decode(coco_rle.encode(crop > 0, (left, top), size), size), full_mask)


@given(id_maps(0, 1, 7, 65535), st.text(st.characters(exclude_categories=())))
def test_segmentations_and_any_name_round_trip_through_database(ids, name):
    segmentation = Segmentation.given(RunLengthMap.from_array(ids), {1: 254, 7: 1, 65535: 254})
    with open_database(None) as database:
        restored = database.segmentations.load(database.segmentations.add(segmentation))
        database.files.register_new_masks([name])
        assert database.files.list_stale_masks() == [name]
    assert restored.instances == segmentation.instances
    assert np.array_equal(restored.runs.decode(), ids)
    for instance in restored.instances:
        rows, columns = np.nonzero(ids == instance.id)
        assert instance.box == (columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1)
        assert instance.area == len(rows)


@given(
    st.dictionaries(
        st.text("ab/.", min_size=1),
        arrays(floating_dtypes() | integer_dtypes(), array_shapes(min_dims=0, min_side=0)),
        max_size=3,
    )
)
def test_named_arrays_round_trip(named_arrays):
    def serialize_arrays(arrays):
        return [(name, array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()]

    assert serialize_arrays(unpack_arrays(pack_arrays(named_arrays))) == serialize_arrays(named_arrays)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("round-trip")
    Image.new("RGB", SIZE[::-1], "red").save(root / "a.png")
    project = coseg.Project.start(root / "a.png", root / "out", method=ColorMethod())
    project.add_class()
    return project


@pytest.mark.parametrize("options", [{"format": "coco", "polygons": True}, {"format": "labelme"}], ids=str)
@given(ids=id_maps(0, 1, 2, 3, shape=SIZE).filter(np.any))
def test_exported_polygons_read_back_as_same_instances(project, options, ids):
    (result,) = project.photos()
    saved = project.save(result.id, ids, {1: 2, 2: 1, 3: 2}, result.revision)
    export = coseg.export(project.out, project.out / options["format"], workers=1, **options)
    (example,) = read_annotations(export.dest).examples
    class_map, instance_map = example.rasterize()
    assert np.array_equal(class_map, saved.segmentation.mask)
    assert (
        len(set(zip(ids.flat, instance_map.flat, strict=True)))
        == len(set(ids.flat))
        == len(set(instance_map.flat))
    )
