"""Drives the page in Chromium. Importing this skips the test module if there is no browser."""

import os
import time

import pytest

from coseg.io.masks import read_id_map

expect = pytest.importorskip("playwright.sync_api").expect

from benchmarks.harness.browser import CHROMIUM, convert_to_screen, drag_pointer  # noqa: E402

if not CHROMIUM:
    pytest.skip("needs Chromium on PATH", allow_module_level=True)

TIMEOUT_SECONDS = 60
expect.set_options(timeout=1000 * TIMEOUT_SECONDS)
RED, GREEN = 1, 2

MARKUP_NAME = "&amp;.png" if os.name == "nt" else "<img src=x>&amp;.png"


class EditorPage:
    """A tab, and the files that it changes. Square i of a test image is centered at (20 i + 10, 20)."""

    def __init__(self, page, address, output_directory):
        self.page, self.address, self.output_directory = page, address, output_directory

    def open_image(self, name, width=80):
        self.name, self.width = name, width
        self.page.goto(self.address)
        with self.page.expect_response("**/view"):
            self.page.locator(".card", has_text=name).click()
        return self

    def draw_stroke(self, *points, button="left"):
        drag_pointer(self.page, convert_to_screen(self.page, points, self.width), button)

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def read_saved_mask(self, directory="masks"):
        expect(self.page.locator("#saved")).to_have_text("Saved")
        return read_id_map((self.output_directory / directory / self.name).with_suffix(".png"))

    def has_overlay_at(self, point):
        script = """async ([x, y]) => {
            await new Promise(requestAnimationFrame);
            const canvas = document.getElementById("overlay"), box = canvas.getBoundingClientRect();
            return canvas.getContext("2d").getImageData(x - box.x, y - box.y, 1, 1).data[0] > 0;
        }"""
        return self.page.evaluate(script, list(convert_to_screen(self.page, [point], self.width)[0]))

    def expect_instance_count(self, count):
        expect(self.page.locator("#objects li")).to_have_count(count)

    def hold_requests(self, pattern):
        return HeldRequests(self.page, pattern)


class HeldRequests:
    """Keeps the page's matching requests from the server until the test releases or fails them."""

    def __init__(self, page, pattern):
        self._page, self._routes, self._is_holding = page, [], True
        page.route(
            pattern, lambda route: self._routes.append(route) if self._is_holding else route.fallback()
        )

    def wait_for_request(self):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not self._routes:
            assert time.monotonic() < deadline, "The page sent no matching request."
            self._page.wait_for_timeout(10)

    def release(self):
        for route in self._take_routes():
            route.fallback()

    def fail(self, message):
        for route in self._take_routes():
            route.fulfill(status=500, body=message)

    def _take_routes(self):
        self.wait_for_request()
        self._is_holding = False
        return self._routes
