import json
from dataclasses import asdict, replace

import numpy as np

from coseg import Segmentation

REGIONS = np.array([[1, 2, 4, 4]])
SEGMENTATION = Segmentation.from_regions(REGIONS, [7, 3, 1, 3], [0.1, 0.2, 0.3, 0.4], 0.5)


def test_from_regions_numbers_instances_by_class_then_area():
    assert SEGMENTATION.instance_map.tolist() == [[3, 2, 1, 1]]
    assert SEGMENTATION.mask.tolist() == [[7, 3, 3, 3]]
    assert SEGMENTATION.instances[0].box.right == 4
    document = json.loads(json.dumps(asdict(SEGMENTATION.instances[0])))
    assert document == {"id": 1, "class_id": 3, "box": [2, 0, 2, 1], "area": 2, "confidence": 0.4}


def test_with_classes_erases_class_zero_and_keeps_attachments():
    assert SEGMENTATION.depth_cue == b""
    remapped = replace(SEGMENTATION, attachments={"depth_cue": b"cue"}).with_classes({3: 0, 7: 2})
    assert (remapped.instance_map.tolist(), remapped.classes) == ([[3, 0, 0, 0]], {3: 2})
    assert remapped.depth_cue == b"cue"
