from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
import pytest

from coseg.core.box import Box
from coseg.core.errors import OptionError
from coseg.core.types import Array
from coseg.core.validation import check_type, validate_arguments
from coseg.io.files import PathInput

if TYPE_CHECKING:
    from decimal import Decimal

type ClassCount = int | Literal["auto"]


class Countable(Protocol):
    def count(self): ...


@pytest.mark.parametrize(
    ("annotation", "valid_values", "invalid_values"),
    [
        (int, [1, np.uint8(1)], [1.0, "1", True, None]),
        (float, [1, 0.5, np.float32(1)], ["1", False]),
        (bool, [True, np.True_], [1, "no"]),
        (ClassCount | None, [2, "auto", None], ["all", 2.5]),
        (Literal[1, 2], [1, np.int64(2)], [3, True, np.ones(2)]),
        (PathInput, ["a", Path("a")], [b"a", 1]),
        (Array, [np.zeros(2)], [[0, 0]]),
        (Box, [(0, 0, 1, 1), [0, 0, 1, 1], np.arange(4)], ["0011", (0, 0, 1, "1"), np.array(["a"]), {1, 2}]),
        (Sequence[str], [[], ("a",), np.array(["a"])], ["a", [1], {"a": 1}, iter("a"), np.array("a")]),
        (Iterable[int], [iter([1]), {1}, range(2)], [1, ["a"]]),
        (tuple[int, ...], [(1, 2, 3)], [(1, None)]),
        (Mapping[int, str], [{1: "a"}], [{"a": "a"}, {1: 1}, [(1, "a")]]),
        (Mapping, [{1: 1}], [[1]]),
        (list, [[1, "a"]], [1]),
        (tuple, [(1, "a")], [1]),
        (Sequence[Any], [[None]], [None]),
        (Callable[[int], int], [abs], [1]),
        (Countable, [[], "a"], [1]),
    ],
)
def test_check_type_accepts_only_matching_values(annotation, valid_values, invalid_values):
    for value in valid_values:
        check_type("size", value, annotation)
    for value in invalid_values:
        with pytest.raises(OptionError, match=r"^size must be "):
            check_type("size", value, annotation)


@pytest.mark.parametrize(
    ("value", "annotation", "message"),
    [
        ("2", ClassCount | None, "size must be int or 'auto' or None, not '2'."),
        ("c", Literal["a", "b"], "size must be one of a, b, not 'c'."),
        (np.eye(2), Sequence[str], "size must be a list of str, not this ndarray."),
    ],
)
def test_message_names_expected_type_and_actual_value(value, annotation, message):
    with pytest.raises(OptionError) as caught:
        check_type("size", value, annotation)
    assert str(caught.value) == message


@validate_arguments
def collect_arguments[Item](item: Item, *counts: int, price: Decimal | None = None, note=None, **flags: bool):
    return item, counts, price, note, flags


def test_valid_and_unresolvable_arguments_are_passed_through():
    assert collect_arguments("a", 1, 2, price="b", note=3, fast=True) == ("a", (1, 2), "b", 3, {"fast": True})


def test_variadic_arguments_are_checked_individually():
    with pytest.raises(OptionError, match=r"^counts must be int, not '2'"):
        collect_arguments("a", 1, "2")
    with pytest.raises(OptionError, match=r"^fast must be bool"):
        collect_arguments("a", fast="yes")


def test_missing_argument_raises_type_error_with_function_name():
    with pytest.raises(TypeError, match="collect_arguments"):
        collect_arguments()
