"""Selecting the ONNX Runtime execution provider on which a network runs."""

import os
import sys
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from coseg.core.constants import Device
from coseg.core.errors import OptionError
from coseg.core.validation import validate_arguments

# ONNX Runtime reports usage unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

_PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "coreml": "CoreMLExecutionProvider",
}
_REQUIREMENTS = {
    "cuda": "an NVIDIA GPU, and onnxruntime-gpu[cuda,cudnn] installed instead of onnxruntime",
    "coreml": "macOS",
}
_LOG_SEVERITY_FATAL = 4


@validate_arguments
def resolve_device(device: Device) -> Device:
    """Return the device on which networks will run, which is never `"auto"`.

    Args:
        device: `"auto"` selects CUDA if it works, and otherwise the CPU. It never selects Core ML, which
            lacks some operators of the graphs and would copy tensors to the CPU and back for each of them.

    Raises:
        OptionError: `device` is unknown, or is not available on this machine.
    """
    if device == "auto":
        return "cuda" if is_device_available("cuda") else "cpu"
    if not is_device_available(device):
        raise create_device_error(device)
    return device


@cache
def is_device_available(device: str) -> bool:
    """Test the provider on a one-node graph, since it can be installed without its hardware or libraries."""
    if device == "cpu":
        return True
    import onnxruntime

    if _PROVIDERS[device] not in onnxruntime.get_available_providers():
        return False
    from coseg.networks.graph_builder import GraphBuilder

    graph = GraphBuilder({})
    serialized = graph.serialize({"y": graph.add_op("Relu", graph.add_input("x", [1]))})
    # ONNX Runtime prints warnings to standard output, where they would corrupt JSON output.
    with redirect_stdout(sys.stderr):
        if device == "cuda":
            onnxruntime.preload_dlls()  # CUDA and cuDNN from pip are not on the loader's path.
        return create_session(serialized, device, threads=1) is not None


def create_session(graph: Path | bytes, device: str, threads: int) -> Any:
    """Return an `InferenceSession`, or `None` if ONNX Runtime only warned and fell back to the CPU."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Planned buffers are kept for each input shape, so memory would grow with the number of image sizes.
    options.enable_mem_pattern = False
    options.log_severity_level = _LOG_SEVERITY_FATAL  # Errors are raised as exceptions anyway.
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(graph, options, providers=[_PROVIDERS[device]])
    session.disable_fallback()
    return session if _PROVIDERS[device] in session.get_providers() else None


def create_device_error(device: str) -> OptionError:
    return OptionError(
        "device", f"{device} is not available on this machine. It needs {_REQUIREMENTS[device]}."
    )
