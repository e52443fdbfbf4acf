"""Drives the editor's page in the Chromium that is on PATH."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from playwright.sync_api import Browser, Page, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        yield browser


def convert_to_screen(page: Page, points: Sequence[Sequence[float]], width: int) -> list[tuple[float, float]]:
    """Convert `points` from pixels of the open image, which is `width` wide, to screen coordinates."""
    box = page.locator("#picture").bounding_box()
    assert box
    scale = box["width"] / width
    return [(box["x"] + (x + 0.5) * scale, box["y"] + (y + 0.5) * scale) for x, y in points]


def drag_pointer(
    page: Page, positions: Sequence[tuple[float, float]], button: Literal["left", "right"] = "left"
) -> None:
    page.mouse.move(*positions[0])
    page.mouse.down(button=button)
    for position in positions[1:]:
        page.mouse.move(*position)
    page.mouse.up(button=button)
