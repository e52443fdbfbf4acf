import pytest

import coseg
from benchmarks.datasets.rendered import ROOM_CLASSES, render_room


@pytest.fixture(scope="session")
def room_model(tmp_path_factory):
    path, rooms = tmp_path_factory.mktemp("scene") / "rooms.model", [render_room(seed) for seed in range(6)]
    images, masks, _ = zip(*rooms, strict=True)
    coseg.scene.train(images, masks, path, classes=ROOM_CLASSES, grammar="indoor", deep=False)
    return path
