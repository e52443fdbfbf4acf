"""The built-in methods by name. A method's modules are imported only when it is used."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from coseg.core.constants import Device, SourceName
from coseg.core.errors import Option, OptionError
from coseg.discovery.method import Method

if TYPE_CHECKING:
    from coseg.features.deep import DeepFeatures
    from coseg.regions.proposals.source import Source

DEFAULT_METHOD = "consensus"


@dataclass(frozen=True)
class SourceConfig:
    """The options that select the proposal source and the networks of a proposal-based method."""

    proposals: SourceName = "deep"
    model: str | None = None
    sam_model: str | None = None

    def create_source(self, device: Device) -> Source:
        if self.proposals == "sam":
            from coseg.regions.proposals.sam import SamSource

            return SamSource(self.sam_model, device=device)
        if self.sam_model:
            raise OptionError(
                "sam_model", t"does nothing here: SAM 2 runs only with {Option('proposals', 'sam')}."
            )
        if self.proposals == "classical":
            from coseg.regions.proposals.classical import ClassicalSource

            return ClassicalSource()
        from coseg.regions.proposals.deep import DeepSource

        return DeepSource()

    def create_backbone(self, device: Device) -> DeepFeatures:
        from coseg.features.deep import DeepFeatures

        return DeepFeatures(self.model, device=device)


@dataclass(frozen=True)
class MethodEntry:
    """A built-in method.

    Attributes:
        config_paths: The config dataclasses whose fields are its options, as `module:Class`.
        create: Takes the device, and then the given options of each config dataclass as a dictionary.
    """

    config_paths: tuple[str, ...]
    create: Callable[..., Method]
    is_teachable: bool = False

    def list_option_names(self) -> list[set[str]]:
        return [{field.name for field in fields(resolve_name(path))} for path in self.config_paths]


def _create_consensus(device: Device, options: dict[str, Any]) -> Method:
    from coseg.discovery.consensus import Consensus

    return Consensus(device=device, **options)


def _create_multisearch(device: Device, source_options: dict[str, Any], options: dict[str, Any]) -> Method:
    from coseg.discovery.multisearch import MultiSearch

    config = SourceConfig(**source_options)
    source = config.create_source(device)
    if source.needs_patches or "deep" in options.get("features", ()):
        return MultiSearch(source, config.create_backbone(device), **options)
    if config.model:
        raise OptionError("model", "does nothing here: neither the proposals nor the features use DINOv2.")
    return MultiSearch(source, **options)


def _create_miml(device: Device, source_options: dict[str, Any], options: dict[str, Any]) -> Method:
    from coseg.discovery.miml import Miml

    config = SourceConfig(**source_options)
    return Miml(config.create_source(device), config.create_backbone(device), **options)


_SOURCE_CONFIG = f"{__name__}:SourceConfig"
METHODS = {
    "consensus": MethodEntry(
        ("coseg.discovery.consensus.config:ConsensusConfig",), _create_consensus, is_teachable=True
    ),
    "multisearch": MethodEntry(
        (_SOURCE_CONFIG, "coseg.discovery.multisearch.config:MultiSearchConfig"), _create_multisearch
    ),
    "miml": MethodEntry((_SOURCE_CONFIG, "coseg.discovery.miml.config:MimlConfig"), _create_miml),
}


def create_method(method: str | Method, options: Mapping[str, Any], device: Device) -> Method:
    """Build a registered method, without loading its networks. A method object is returned as it is.

    Raises:
        OptionError: The device is unavailable, or an option is invalid or would have no effect.
    """
    from coseg.networks.devices import resolve_device

    name_sets = METHODS[method].list_option_names() if isinstance(method, str) else []
    for name in options:
        if not any(name in names for names in name_sets):
            subject = (
                Option("method", method) if isinstance(method, str) else "a method that is already built"
            )
            remedy = t"Leave it out"
            separator = ", or use "
            for key, entry in METHODS.items():
                if any(name in names for names in entry.list_option_names()):
                    remedy, separator = t"{remedy}{separator}{Option('method', key)}", " or "
            raise OptionError(name, t"does not apply to {subject}. {remedy}.")
    if device != "auto":
        resolve_device(device)  # Also for a method without networks.
    if not isinstance(method, str):
        return method
    return METHODS[method].create(
        device, *({name: options[name] for name in names & options.keys()} for names in name_sets)
    )


def derive_single_image_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options with which the default method segments the main object of one image."""
    single_options = {name: options[name] for name in ("quality", "model", "sam_model") if name in options}
    if options.get("proposals") == "sam":
        single_options["quality"] = "best"
    return single_options | {"each": True}
