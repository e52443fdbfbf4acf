"""Undoing applies, merges and deletions from the editor."""

import numpy as np

from coseg.io.masks import read_id_map
from tests.editor.page_driver import GREEN, RED, expect


def open_class_dialog(page, index):
    page.locator("#photo-classes").get_by_title("Rename, merge or delete").nth(index).click()


def confirm_dialog(page, button_name):
    expect(page.locator("dialog")).to_contain_text("Undo button reverts this")
    page.locator("dialog").get_by_role("button", name=button_name).click()


def test_steps_are_named_and_undone_in_order_and_the_open_image_follows(editor):
    page = editor.page
    original = editor.open_image("a.png").read_saved_mask()
    editor.press_keys("b", "2")
    editor.draw_stroke((70, 5))
    edited = editor.read_saved_mask()
    assert edited[5, 70] == GREEN and not page.locator("#undo-apply").is_visible()

    open_class_dialog(page, 1)
    page.get_by_label("Merge into").select_option("1")
    page.get_by_role("button", name="Save").click()
    confirm_dialog(page, "Merge")
    expect(page.locator("#undo-apply")).to_have_text('Undo merge "class 2" into "class 1"')
    expect(page.locator("#undo")).to_be_disabled()
    open_class_dialog(page, 0)
    page.get_by_role("button", name="Delete class").click()
    confirm_dialog(page, "Delete")
    editor.expect_instance_count(0)
    expect(page.locator("#undo-apply")).to_have_text('Undo delete "class 1"')
    assert page.locator("#undo-apply").get_attribute("title").splitlines()[1:] == [
        '1. delete "class 1"',
        '2. merge "class 2" into "class 1"',
    ]

    page.dblclick("#undo-apply")
    expect(page.locator("#notices")).to_contain_text('Undid delete "class 1".')
    editor.expect_instance_count(3)
    assert read_id_map(editor.output_directory / "masks" / "a.png")[5, 70] == RED
    page.click("#undo-apply")
    expect(page.locator("#notices")).to_contain_text("Undid merge")
    expect(page.locator("#undo-apply")).to_be_hidden()
    expect(page.locator("#undo")).to_be_enabled()
    assert np.array_equal(editor.read_saved_mask(), edited)
    editor.press_keys("Control+z")
    assert np.array_equal(editor.read_saved_mask(), original)
    expect(page.locator("#photo-state")).to_have_text("To review")
