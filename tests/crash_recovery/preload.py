"""Imported by the fork server, so that its child processes start with modules and kernels loaded."""

import coseg
from benchmarks.datasets.rendered import ROOM_CLASSES, render_room
from coseg.report import html  # noqa: F401
from tests.crash_recovery import workloads  # noqa: F401

_RGB, _MASK, _ = render_room(0, 80)
coseg.texture(_RGB, boxes=[(0, 0, 32, 32), (40, 0, 32, 32)], method="texton")
coseg.scene.parse(coseg.scene.train(_RGB, _MASK, classes=ROOM_CLASSES, deep=False).model, _RGB)
