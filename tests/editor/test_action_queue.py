"""The order of the page's actions. Each test holds a request, so none depends on the machine's speed."""

import json

import numpy as np
import pytest

import coseg
from coseg.io.masks import read_id_map
from tests.editor.page_driver import GREEN, RED, expect

CONTOUR_CORNERS = [(42, 10), (57, 10), (57, 29), (42, 29)]
INSIDE_CONTOUR = np.s_[12:28, 44:56]


@pytest.fixture
def page(editor):
    """Has a.png open, which is first in the gallery. These tests need no features for smart strokes."""
    editor.page.route("**/view", lambda route: route.fulfill(body="null"))
    editor.open_image("a.png").expect_instance_count(2)
    return editor.page


def close_contour(editor):
    """Returns the held requests for the contour's paths."""
    paths = editor.hold_requests("**/wire")
    editor.press_keys("c")
    for corner in CONTOUR_CORNERS:
        editor.draw_stroke(corner)
    editor.press_keys("Enter")
    return paths


def start_brush_edit(editor):
    """Returns the held request of a dot at (70, 5)."""
    request = editor.hold_requests("**/edit")
    editor.press_keys("b")
    editor.draw_stroke((70, 5))
    request.wait_for_request()
    return request


def read_mask(editor, name="a.png"):
    return read_id_map(editor.output_directory / "masks" / name)


def get_states(editor):
    """Return the state of each image that is not automatic."""
    images = coseg.Project(editor.output_directory).photos()
    return {image.name: image.state for image in images if image.state != "automatic"}


def warns_before_unload(page):
    return page.evaluate("!dispatchEvent(new Event('beforeunload', { cancelable: true }))")


@pytest.mark.parametrize(
    ("key", "expected_state"), [("Enter", "accepted"), ("ArrowRight", "edited"), ("g", "edited")]
)
def test_contour_is_applied_before_leaving_the_image(editor, page, key, expected_state):
    paths = close_contour(editor)
    editor.press_keys(key)
    assert page.locator("#saved").text_content() == "Saving…"
    assert page.locator("#photo-name").inner_text() == "a.png"
    paths.release()
    expect(page.locator("#photo-name:visible", has_text="a.png")).to_have_count(0)
    expect(page.locator("#review-count")).to_have_text("1 of 5 reviewed")
    coseg.Project(editor.output_directory).write_masks()
    assert np.all(read_mask(editor)[INSIDE_CONTOUR] == RED)
    assert get_states(editor) == {"a.png": expected_state}


def test_undo_behind_a_pending_contour_reverts_only_the_contour(editor, page):
    editor.press_keys("b")
    editor.draw_stroke((70, 5))
    expected = editor.read_saved_mask()
    paths = close_contour(editor)
    editor.press_keys("Control+z")
    paths.release()
    assert np.array_equal(editor.read_saved_mask(), expected)
    editor.press_keys("Control+y")
    assert np.all(editor.read_saved_mask()[INSIDE_CONTOUR] == RED)


def test_undo_button_applies_to_the_pending_first_edit(editor, page):
    request = start_brush_edit(editor)
    assert page.locator("#undo").is_enabled()
    page.click("#undo")
    request.release()
    assert editor.read_saved_mask()[5, 70] == 0
    page.click("#redo")
    assert editor.read_saved_mask()[5, 70] == RED


def test_contour_keeps_the_class_that_was_chosen_when_it_closed(editor, page):
    paths = close_contour(editor)
    editor.press_keys("2", "x")
    paths.release()
    editor.expect_instance_count(3)
    assert np.all(editor.read_saved_mask()[INSIDE_CONTOUR] == RED)


def test_accept_button_closes_an_open_contour_instead_of_dropping_it(editor, page):
    editor.press_keys("c")
    for corner in CONTOUR_CORNERS:
        editor.draw_stroke(corner)
    page.click("#accept")
    assert np.all(editor.read_saved_mask()[INSIDE_CONTOUR] == RED)
    assert get_states(editor) == {"a.png": "edited"}


def test_queued_strokes_of_a_new_object_ignore_a_later_selection(editor, page):
    editor.press_keys("n")
    request = start_brush_edit(editor)
    editor.draw_stroke((70, 35))
    page.locator("#objects button").first.click()
    request.release()
    assert editor.read_saved_mask("instances")[[5, 35], 70].tolist() == [3, 3]


def test_stroke_behind_a_pending_delete_does_not_target_the_deleted_object(editor, page):
    editor.press_keys("v")
    editor.draw_stroke((30, 20))
    request = editor.hold_requests("**/edit")
    editor.press_keys("Delete", "b")
    editor.draw_stroke((70, 5))
    request.release()
    assert editor.read_saved_mask()[[20, 5], [30, 70]].tolist() == [0, GREEN]


def test_repeated_accept_does_not_accept_an_unseen_image(editor, page):
    request = start_brush_edit(editor)
    editor.press_keys("Enter", "Enter")
    request.release()
    expect(page.locator("#place")).to_have_text("2 / 5")
    editor.read_saved_mask()
    assert get_states(editor) == {"a.png": "accepted"}


def test_arrows_behind_a_pending_edit_accumulate(editor, page):
    request = start_brush_edit(editor)
    editor.press_keys("ArrowRight", "ArrowRight")
    assert page.locator("#place").text_content() == "1 / 5"
    request.release()
    expect(page.locator("#place")).to_have_text("3 / 5")
    page.go_back()
    expect(page.locator("#place")).to_have_text("2 / 5")


@pytest.mark.parametrize("is_queued", [True, False])
def test_accept_after_a_failed_edit_is_refused_once(editor, page, is_queued):
    request = start_brush_edit(editor)
    if is_queued:
        editor.press_keys("Enter", "Enter")
    request.fail("Disk error.")
    if not is_queued:
        expect(page.locator("#notices")).to_have_text("Disk error.")
        editor.press_keys("Enter")
    expect(page.locator("#notices")).to_contain_text("not accepted because an edit failed: Disk error.")
    expect(page.locator("#saved")).to_have_text("Edit failed")
    assert get_states(editor) == {}
    editor.press_keys("Enter")
    expect(page.locator("#place")).to_have_text("2 / 5")
    assert get_states(editor) == {"a.png": "accepted"}


def test_failed_edit_cancels_undo_navigation_and_apply_but_not_later_strokes(editor, page):
    editor.press_keys("b")
    editor.draw_stroke((70, 35))
    editor.read_saved_mask()
    request, url = start_brush_edit(editor), page.url
    editor.press_keys("Control+z")
    editor.draw_stroke((70, 20))
    editor.press_keys("ArrowRight", "Shift+A")
    page.get_by_title("Gallery (G)").click()
    request.fail("Disk error.")
    expect(page.locator("#saved")).to_have_text("Edit failed")
    expect(page).to_have_url(url)
    expect(page.locator("#notices")).to_contain_text(
        "cancelled because an earlier action failed: Disk error."
    )
    assert read_mask(editor)[[35, 5, 20], 70].tolist() == [RED, 0, RED]
    assert page.request.get(f"{editor.address}api/status").json()["job"] is None
    editor.draw_stroke((70, 5))
    assert editor.read_saved_mask()[5, 70] == RED


def test_accept_is_refused_if_the_mask_changes_while_it_is_queued(editor, page):
    project = coseg.Project(editor.output_directory)
    image = project.photo(project.photos(order="confidence")[0].id)
    reload_request = editor.hold_requests("**/objects?*")
    project.save(image.id, image.instance_map == 1, {1: RED}, image.revision)
    reload_request.wait_for_request()
    editor.press_keys("Enter")
    reload_request.release()
    expect(page.locator("#notices")).to_contain_text("changed elsewhere")
    assert get_states(editor) == {"a.png": "edited"}


def test_discard_applies_to_the_image_on_which_it_was_clicked(editor, page):
    editor.press_keys("b")
    editor.draw_stroke((70, 35))
    editor.read_saved_mask()
    request = start_brush_edit(editor)
    editor.press_keys("ArrowRight")
    page.click("#reset")
    request.release()
    expect(page.locator("#place")).to_have_text("2 / 5")
    editor.press_keys("Enter")
    assert not editor.read_saved_mask()[:, 70].any()
    assert get_states(editor) == {}


def test_class_merge_waits_for_a_pending_contour(editor, page):
    editor.press_keys("2")
    paths = close_contour(editor)
    page.locator("#photo-classes").get_by_title("Rename, merge or delete").nth(1).click()
    page.get_by_label("Merge into").select_option("1")
    page.get_by_role("button", name="Save").click()
    page.locator("dialog").get_by_role("button", name="Merge").click()
    paths.release()
    expect(page.locator("#photo-classes li")).to_have_count(1)
    assert np.all(editor.read_saved_mask()[INSIDE_CONTOUR] == RED)


def test_apply_waits_for_a_pending_contour(editor, page):
    paths = close_contour(editor)
    editor.press_keys("Shift+A")
    paths.release()
    expect(page.locator("#notices")).to_contain_text("changed.")
    assert page.request.get(f"{editor.address}api/status").json()["job"]["state"] == "done"
    assert np.all(read_mask(editor)[INSIDE_CONTOUR] == RED)
    assert get_states(editor) == {"a.png": "edited"}


def test_export_waits_for_a_pending_contour(editor, page):
    paths = close_contour(editor)
    page.click("#export")
    assert page.locator("dialog").count() == 0
    paths.release()
    page.locator("dialog").get_by_role("button", name="Export").click()
    expect(page.locator("dialog")).to_contain_text("Exported")
    exported = json.loads(
        next((editor.output_directory / "exports" / "coco").rglob("[!.]*.json")).read_bytes()
    )
    (image_id,) = (image["id"] for image in exported["images"] if image["file_name"].endswith("a.png"))
    assert sum(annotation["image_id"] == image_id for annotation in exported["annotations"]) == 3


def test_reload_warns_until_the_contour_is_saved(editor, page):
    dialog_types = []
    page.on("dialog", lambda dialog: (dialog_types.append(dialog.type), dialog.dismiss()))
    paths = close_contour(editor)
    with page.expect_event("dialog"):
        page.evaluate("setTimeout(() => location.reload())")
    assert dialog_types == ["beforeunload"]
    paths.release()
    assert np.all(editor.read_saved_mask()[INSIDE_CONTOUR] == RED)
    assert not warns_before_unload(page)


def test_status_covers_an_unsaved_image_that_is_no_longer_open(editor, page):
    save_request = editor.hold_requests("**/save")
    editor.press_keys("b")
    editor.draw_stroke((70, 5))
    editor.press_keys("ArrowRight")
    expect(page.locator("#place")).to_have_text("2 / 5")
    save_request.wait_for_request()
    assert page.locator("#saved").text_content() == "Saving…" and warns_before_unload(page)
    save_request.release()
    assert editor.read_saved_mask()[5, 70] == RED
