"""Run the demo, and generate the documentation's images from it: demo.jpg, report.jpg and editor.jpg.

It needs the `browser` extra, and Chromium on PATH.
"""

import shutil
import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

import coseg
from coseg.editor.server import serve_project
from coseg.io.masks import PALETTE

DOCS_DIRECTORY = Path(__file__).parent
MONTAGE_IMAGES = ("grass", "bricks", "launch pad", "table", "galaxies", "cat")
TILE_WIDTH = 280
TILE_HEIGHT = 210
TILE_GAP = 6
CONTOUR_WIDTH = 5
EDITED_IMAGE = "bricks"
SCREENSHOT_QUALITY = 80


def render_overlay(rgb: np.ndarray, segmentation: coseg.Segmentation) -> np.ndarray:
    """Fade the background to light gray, and draw each instance's contour in the color of its class."""
    faded = rgb.mean(axis=2, keepdims=True) * 0.25 + 185
    overlay = np.where(segmentation.mask[..., None] > 0, rgb, faded).astype(np.uint8)
    for instance in segmentation.instances:
        mask = (segmentation.instance_map == instance.id).astype(np.uint8)
        contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(
            overlay, contours, -1, PALETTE[instance.class_id].tolist(), CONTOUR_WIDTH, cv2.LINE_AA
        )
    return overlay


def save_montage(run: coseg.Run) -> None:
    column_step, row_step = TILE_WIDTH + TILE_GAP, TILE_HEIGHT + TILE_GAP
    montage = Image.new(
        "RGB", (len(MONTAGE_IMAGES) * column_step - TILE_GAP, row_step + TILE_HEIGHT), "white"
    )
    results = {result.path.stem: result for result in run.photos}
    for column, name in enumerate(MONTAGE_IMAGES):
        rgb = results[name].open_image().pixels()
        for row, pixels in enumerate((rgb, render_overlay(rgb, results[name].segmentation))):
            tile = Image.fromarray(pixels).resize((TILE_WIDTH, TILE_HEIGHT), Image.Resampling.LANCZOS)
            montage.paste(tile, (column * column_step, row * row_step))
    montage.save(DOCS_DIRECTORY / "demo.jpg", quality=86, subsampling=0)


def save_report_screenshot(page: Page, project: coseg.Project) -> None:
    page.set_viewport_size({"width": 1200, "height": 1100})
    page.goto((project.out / "report.html").as_uri())
    page.screenshot(path=DOCS_DIRECTORY / "report.jpg", quality=SCREENSHOT_QUALITY)


def save_editor_screenshot(page: Page, project: coseg.Project) -> None:
    page.set_viewport_size({"width": 1200, "height": 720})
    with serve_project(project) as url:
        page.goto(url)
        with page.expect_response("**/view"):
            page.locator(".card", has_text=EDITED_IMAGE).click()
        expect(page.locator("#objects li").first).to_be_visible()
        page.wait_for_function("[...document.images].every(image => image.complete || !image.offsetParent)")
        page.screenshot(path=DOCS_DIRECTORY / "editor.jpg", quality=SCREENSHOT_QUALITY)
        page.goto("about:blank")  # Closes the page's connections before the server stops.


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        run = coseg.demo(Path(directory) / "coseg-demo")
        save_montage(run)
        project = coseg.Project(run.out)
        with playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser:
            page = browser.new_page()
            save_report_screenshot(page, project)
            save_editor_screenshot(page, project)


if __name__ == "__main__":
    main()
