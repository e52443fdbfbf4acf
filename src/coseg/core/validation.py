"""Checking the arguments of public functions against their annotations."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from numbers import Integral, Real
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin, get_protocol_members, is_protocol

import numpy as np

from coseg.core.errors import OptionError

_LIST_TYPES = (Iterable, Collection, Sequence, list)
_MAX_REPR_LENGTH = 60


def validate_arguments[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Make `function` raise `OptionError` for an argument that does not match its annotation.

    NumPy scalars count as numbers, but booleans do not. Lists and arrays count as tuples. Lengths, ranges,
    the items of an iterator, and annotations that are unavailable at run time are not checked.
    For a class, decorate `__init__`.
    """

    @functools.cache
    def get_signature() -> inspect.Signature:
        return inspect.signature(function, annotation_format=Format.FORWARDREF)

    @functools.wraps(function)
    def call_validated(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        signature = get_signature()
        try:
            arguments = signature.bind(*args, **kwargs).arguments
        except TypeError:
            arguments = {}  # The call below raises Python's own error, which names the function.
        for name, value in arguments.items():
            parameter = signature.parameters[name]
            if parameter.kind is parameter.VAR_KEYWORD:
                for keyword, item in value.items():
                    check_type(keyword, item, parameter.annotation)
            else:
                for item in value if parameter.kind is parameter.VAR_POSITIONAL else [value]:
                    check_type(name, item, parameter.annotation)
        return function(*args, **kwargs)

    return call_validated


def check_type(parameter: str, value: object, annotation: Any) -> None:
    """Raise `OptionError` for `parameter` unless `value` matches `annotation`."""
    if not _matches_type(value, annotation):
        text = repr(value)
        actual = (
            text if len(text) <= _MAX_REPR_LENGTH and "\n" not in text else f"this {type(value).__name__}"
        )
        raise OptionError(parameter, f"must be {_describe_type(annotation)}, not {actual}.")


def _resolve_type(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """Return the unsubscripted type and its arguments."""
    origin = get_origin(annotation) or annotation
    if isinstance(origin, TypeAliasType):
        return _resolve_type(origin.__value__)
    return type(None) if origin is None else origin, get_args(annotation)


def _matches_type(value: Any, annotation: Any) -> bool:
    origin, arguments = _resolve_type(annotation)
    if origin is Union:
        return any(_matches_type(value, member) for member in arguments)
    if origin is Literal:
        return any(_matches_type(value, type(choice)) and value == choice for choice in arguments)
    # Forward references and type variables are not classes.
    if origin in (Any, inspect.Parameter.empty) or not isinstance(origin, type):
        return True
    if origin is bool:
        return isinstance(value, bool | np.bool)
    if origin in (int, float):
        return isinstance(value, Integral if origin is int else Real) and not isinstance(value, bool)
    if origin in (Mapping, dict):
        key_type, item_type = arguments or (Any, Any)
        return isinstance(value, Mapping) and all(
            _matches_type(key, key_type) and _matches_type(item, item_type) for key, item in value.items()
        )
    if origin in _LIST_TYPES or issubclass(origin, tuple):
        item_types = arguments or tuple(inspect.get_annotations(origin).values()) or (Any,)
        return _matches_items(value, origin, [item_type for item_type in item_types if item_type is not ...])
    if is_protocol(origin):
        return all(hasattr(value, member) for member in get_protocol_members(origin))
    return isinstance(value, origin)


def _matches_items(value: Any, container_type: type, item_types: Sequence[Any]) -> bool:
    if isinstance(value, np.ndarray):
        value = list(value[:1]) if value.ndim else None  # All items of an array have one dtype.
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        return False
    if not isinstance(value, Collection):  # An iterator can be read only once.
        return container_type is Iterable
    if isinstance(value, Set) and container_type not in (Iterable, Collection):
        return False
    return all(any(_matches_type(item, item_type) for item_type in item_types) for item in value)


def _describe_type(annotation: Any) -> str:
    origin, arguments = _resolve_type(annotation)
    if origin is Union:
        return " or ".join(dict.fromkeys(map(_describe_type, arguments)))
    if origin is Literal:
        return f"one of {', '.join(map(str, arguments))}" if len(arguments) > 1 else repr(arguments[0])
    if origin in _LIST_TYPES:
        return f"a list of {_describe_type(arguments[0])}" if arguments else "a list"
    if origin is type(None):
        return "None"
    return origin.__name__ if isinstance(origin, type) else "values"
