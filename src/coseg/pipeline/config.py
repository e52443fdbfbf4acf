"""The validated configuration of a run."""

import math
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any, cast

from coseg.core.constants import MAX_CLASSES, Device
from coseg.core.digest import compute_digest
from coseg.core.errors import InputError, Option, OptionError
from coseg.core.text import MAX_CLASS_NAME_LENGTH, format_count, is_valid_class_name
from coseg.core.version import __version__
from coseg.discovery import registry
from coseg.discovery.method import Method, Preset, Teachable
from coseg.networks.weights import Weights
from coseg.storage.cache import DEFAULT_CACHE_GIGABYTES

_MODEL_OPTIONS = ("model", "sam_model")
_DESCRIPTIVE_SETTINGS = ("version", "method", "taught_by")


@dataclass(frozen=True)
class RunOptions:
    """The options that are independent of the method. `None` is the default of each.

    The fields are the parameters of `coseg.run`, and also the keys of the stored and JSON `settings`.
    """

    per_folder: bool | None = None
    names: tuple[str, ...] | None = None
    examples: str | None = None
    scribbles: str | None = None
    background: int | str | None = None
    like: str | None = None
    device: Device | None = None
    cache_limit: float | None = None

    @property
    def annotation_paths(self) -> list[str]:
        return [path for path in (self.examples, self.scribbles) if path]

    @property
    def annotation_parameter(self) -> str:
        return "examples" if self.examples else "scribbles"


@dataclass(frozen=True)
class RunConfig:
    """A method and options that are consistent. The method is built, and checks its options, on first use.

    Attributes:
        method_spec: The name of a registered method, or a method object.
        method_options: The options of a registered method that are not at their defaults.
    """

    method_spec: str | Method
    method_options: Mapping[str, Any]
    options: RunOptions

    def __post_init__(self) -> None:
        _validate_options(self.options, self.class_count, self.is_each)

    @classmethod
    def from_arguments(cls, method: str | Method, arguments: Mapping[str, Any]) -> RunConfig:
        """Split `arguments` into run options and method options. `None` values are defaults."""
        method_options = {name: value for name, value in arguments.items() if value is not None}
        options = {field.name: method_options.pop(field.name, None) for field in fields(RunOptions)}
        return cls(method, method_options, RunOptions(**options))

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], method: Method | None) -> RunConfig:
        """Return the configuration of an earlier run. `method` is needed if that had a method object."""
        if settings.get("taught_by"):
            raise InputError(
                f"That run was made by {settings['method']}, which learns from neither a run nor its edits. "
                "Give it more samples and run it again: your edits will be kept."
            )
        if method is None and settings["method"] not in registry.METHODS:
            raise OptionError("method", f"must be a {settings['method']} object, as it was in that run.")
        arguments = {name: value for name, value in settings.items() if name not in _DESCRIPTIVE_SETTINGS}
        config = cls.from_arguments(method or settings["method"], arguments)
        return replace(config, method_options={}) if method else config

    def inherit_method(self, settings: Mapping[str, Any]) -> RunConfig:
        """Return this configuration with the method and method options in `settings`, for `like`."""
        is_named = isinstance(self.method_spec, str)
        earlier = RunConfig.from_settings(settings, None if is_named else cast(Method, self.method_spec))
        for name, value in self.method_options.items():
            # A model's directory may have moved, so it may be given again.
            if name not in _MODEL_OPTIONS and compute_digest(value) != compute_digest(
                earlier.method_options.get(name)
            ):
                raise OptionError("like", t"uses the options of that run. Leave out {Option(name)}.")
        if is_named and self.method_spec not in (registry.DEFAULT_METHOD, earlier.method_spec):
            raise OptionError("like", t"uses the method of that run. Leave out {Option('method')}.")
        return RunConfig(earlier.method_spec, {**earlier.method_options, **self.method_options}, self.options)

    def inherit_class_count(self, settings: Mapping[str, Any]) -> RunConfig:
        """Return this configuration with the class count in `settings`, unless it defines its own classes."""
        count, options = settings.get("classes"), self.options
        defines_classes = (
            self.class_count is not None or self.is_each or options.annotation_paths or options.like
        )
        if (
            not count
            or defines_classes
            or options.per_folder != settings.get("per_folder")
            or len(options.names or ()) > count
            or not isinstance(self.method_spec, str)
        ):
            return self
        return replace(self, method_options={**self.method_options, "classes": count})

    def has_same_targets(self, settings: Mapping[str, Any]) -> bool:
        """Whether it seeks the same classes as the run with `settings`, whose corrections then apply."""
        if settings.get("per_folder") and not self.options.per_folder:
            return False  # The corrections of each group lack the classes of the others.
        return self.is_each == bool(settings.get("each")) and self.class_count in (
            None,
            settings.get("classes"),
        )

    @property
    def class_count(self) -> int | None:
        return self.method_options.get("classes")

    @property
    def is_each(self) -> bool:
        return bool(self.method_options.get("each"))

    @property
    def cache_limit(self) -> float:
        return DEFAULT_CACHE_GIGABYTES if self.options.cache_limit is None else self.options.cache_limit

    @cached_property
    def preset(self) -> Preset | None:
        return self.method_spec if isinstance(self.method_spec, Preset) else None

    @cached_property
    def method(self) -> Method:
        return registry.create_method(self.method_spec, self.method_options, self.options.device or "auto")

    @cached_property
    def single_image_method(self) -> Method:
        """The method for a group of one image, which has nothing to be compared with."""
        if self.is_each or not isinstance(self.method_spec, str):
            return self.method
        options = registry.derive_single_image_options(self.method_options)
        return registry.create_method(registry.DEFAULT_METHOD, options, self.options.device or "auto")

    @property
    def is_teachable(self) -> bool:
        """Known without building the method, whose device this machine may lack."""
        if isinstance(self.method_spec, str):
            return registry.METHODS[self.method_spec].is_teachable
        return isinstance(self.method_spec, Teachable)

    def require_teachable(self) -> None:
        if not isinstance(self.method, Teachable):
            raise OptionError(
                "method",
                t"{self.settings['method']} cannot learn from examples, corrections or an earlier run. "
                t"Run with {Option('method', registry.DEFAULT_METHOD)}.",
            )

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two runs only if the results of one are valid for the other."""
        spec, per_folder = self.method_spec, self.options.per_folder
        if self.preset:
            return compute_digest(__version__, self.preset.name, self.preset.recipe)
        if isinstance(spec, str):
            models = [
                Weights(name).fingerprint for key in _MODEL_OPTIONS if (name := self.method_options.get(key))
            ]
            return compute_digest(__version__, spec, dict(self.method_options), models, per_folder)
        # Nothing else reveals all that the results of a method object depend on.
        if (fingerprint := getattr(spec, "fingerprint", None)) is None:
            return uuid.uuid4().hex
        return compute_digest(
            __version__, type(spec).__qualname__, spec.cache_key, str(fingerprint), per_folder
        )

    @property
    def settings(self) -> dict[str, Any]:
        """The version, the method, and the options that are not at their defaults."""
        spec = self.method_spec
        settings = {"version": __version__, "method": spec if isinstance(spec, str) else type(spec).__name__}
        settings |= {name: value for name, value in asdict(self.options).items() if value is not None}
        if self.preset:
            settings["method"] = self.preset.name
            settings["taught_by"] = ", ".join(self.preset.sources) or "data in memory"
        return {**settings, **self.method_options}


def _validate_options(options: RunOptions, class_count: int | None, is_each: bool) -> None:
    names = options.names or ()
    if class_count is not None and not 1 <= class_count <= MAX_CLASSES:
        raise OptionError("classes", f"must be auto or from 1 to {MAX_CLASSES}, not {class_count}.")
    if options.per_folder and is_each:
        raise OptionError(
            "per_folder",
            t"does nothing with {Option('each', True)}, which compares no images. Give one of them.",
        )
    if not all(names) or len(set(names)) < len(names):
        raise OptionError("names", "needs a different name for each class, such as cow,sheep.")
    if len(names) > MAX_CLASSES or not all(map(is_valid_class_name, names)):
        raise OptionError(
            "names",
            f"takes up to {MAX_CLASSES} names, each one line of 1 to {MAX_CLASS_NAME_LENGTH} characters.",
        )
    if (max_count := 1 if is_each else class_count) and len(names) > max_count:
        raise OptionError(
            "names", f"gives {len(names)} names, but there will be only {format_count(max_count, 'class')}."
        )
    for name, value in {"like": options.like, "classes": class_count, "each": is_each}.items():
        if value and options.annotation_paths:
            raise OptionError(
                options.annotation_parameter, t"and {Option(name)} each define the classes. Give one of them."
            )
    if options.background is not None and not options.scribbles:
        raise OptionError("background", t"does nothing without {Option('scribbles')}.")
    if options.cache_limit is not None and not 0 <= options.cache_limit < math.inf:
        raise OptionError("cache_limit", f"must be 0 or more gigabytes, not {options.cache_limit}.")
