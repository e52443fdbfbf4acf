"""The table of interactive methods by name."""

from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from coseg.core.constants import CutMethod, CutQuality, Device
from coseg.core.errors import Option, OptionError
from coseg.interactive.prompts import InteractiveMethod
from coseg.io.images import Photo


class CutMethodEntry(NamedTuple):
    module: str
    """Imported on first use, so that a method without a network never loads ONNX Runtime."""
    class_name: str
    model_parameters: tuple[str, ...] = ()
    """The constructor's parameters that select network weights. If there are any, it also takes `device`."""


CUT_METHODS = {
    "auto": CutMethodEntry("auto", "AutoMethod", ("model",)),
    "best": CutMethodEntry("best", "BestMethod", ("model", "sam_model")),
    "mlrw": CutMethodEntry("classical.mlrw", "Mlrw"),
    "slrw": CutMethodEntry("classical.mlrw", "Slrw"),
    "random-walker": CutMethodEntry("classical.harmonic", "RandomWalker"),
    "grf": CutMethodEntry("classical.harmonic", "GaussianRandomField"),
    "llgc": CutMethodEntry("classical.llgc", "Llgc"),
    "spline": CutMethodEntry("classical.spline", "SplineRegression"),
    "local-spline": CutMethodEntry("classical.local_spline", "LocalSplineRegression"),
    "graph-cut": CutMethodEntry("classical.graph_cut", "GraphCut"),
    "gmmrf": CutMethodEntry("classical.gmmrf", "Gmmrf"),
    "geodesic": CutMethodEntry("classical.geodesic", "Geodesic"),
}
"""The values of `CutMethod`, and `best`, which is `auto` with `quality="best"`."""


def create_cut_method(
    image: Photo, method: CutMethod, quality: CutQuality, device: Device, **models: str | Path | None
) -> InteractiveMethod:
    """Bind `method` to `image`. A `quality` or one of `models` that would have no effect is an error."""
    entry = CUT_METHODS[method]
    if not entry.model_parameters and quality == "best":
        raise OptionError("method", t"{method} uses no model, so it takes no {Option('quality', 'best')}.")
    if quality == "best":
        entry = CUT_METHODS["best"]
    for parameter, model in models.items():
        if model and not entry.model_parameters:
            raise OptionError("method", t"{method} uses no model, so it takes no {Option(parameter)}.")
        if model and parameter not in entry.model_parameters:
            raise OptionError(parameter, t"has no effect without {Option('quality', 'best')}.")
    arguments = {name: str(models[name]) if models.get(name) else None for name in entry.model_parameters}
    method_class = getattr(import_module(f"coseg.interactive.{entry.module}"), entry.class_name)
    instance: InteractiveMethod = (
        method_class(image, device=device, **arguments) if arguments else method_class(image)
    )
    return instance
