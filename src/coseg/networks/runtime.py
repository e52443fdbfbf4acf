"""Running a graph on ONNX Runtime."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from coseg.core.constants import Device
from coseg.core.errors import ModelError, is_out_of_memory
from coseg.core.types import Array, FloatArray
from coseg.networks.devices import create_device_error, create_session, resolve_device
from coseg.networks.graph_cache import find_graph, store_graph
from coseg.networks.weights import Weights

type GraphFactory = Callable[[dict[str, Any], dict[str, FloatArray]], bytes]
"""Builds a serialized graph from a model's configuration and tensors."""

_ACCELERATOR_LOCK = threading.Lock()
"""On CUDA, concurrent calls occasionally return wrong values or cause an illegal memory access."""

logger = logging.getLogger(__name__)


class Network:
    """An ONNX graph that is built once per machine, loaded once per process, and shared by threads.

    Args:
        name: The architecture, a hyphen, and a version that changes whenever `build_graph` would return a
            different graph for the same weights.
        weights: The checkpoint.
        build_graph: Called if the graph is not cached.
        threads: Threads per call. 1 is fastest when several images are processed concurrently, and 0 uses
            every core.
        device: As for `resolve_device`.
    """

    def __init__(
        self,
        name: str,
        weights: Weights,
        build_graph: GraphFactory,
        threads: int = 1,
        *,
        device: Device = "cpu",
    ) -> None:
        self._name = name
        self._weights = weights
        self._graph_factory = build_graph
        self._threads = threads
        self._device = resolve_device(device)
        self._lock = threading.Lock()
        self._graph: Path | bytes | None = None
        self._error: ModelError | None = None
        self._session: Any = None

    def __getstate__(self) -> dict[str, Any]:
        """Omit per-process state, so that a copy in another process opens its own session."""
        return self.__dict__ | dict.fromkeys(("_lock", "_graph", "_error", "_session"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _lock=threading.Lock())

    @property
    def key(self) -> str:
        """Identifies the graph and its weights."""
        return f"{self._name}-{self._weights.fingerprint}"

    def prepare(self) -> Path | bytes:
        """Verify the cached graph, or else download the weights and build it. No session is opened.

        Returns:
            The graph's path or, if the cache is not writable, the serialized graph.

        Raises:
            ModelError: Threads that wait for an attempt share its error. A later call makes a new attempt.
        """
        earlier_error = self._error
        with self._lock:
            if self._graph and (self._session or isinstance(self._graph, bytes) or self._graph.is_file()):
                return self._graph
            if self._error is not None and self._error is not earlier_error:
                raise self._error
            try:
                self._graph = find_graph(self.key) or self._build_graph()
            except ModelError as error:
                self._error = error
                raise
            return self._graph

    def __call__(self, **inputs: Array) -> list[FloatArray]:
        """Run the graph on named inputs, and return its outputs in order."""
        session = self._session or self._open_session()
        with nullcontext() if self._device == "cpu" else _ACCELERATOR_LOCK, self._translate_errors():
            outputs: list[FloatArray] = session.run(None, inputs)
        if not all(np.isfinite(output).all() for output in outputs):
            raise ModelError(
                f"{self._weights.name} returned NaN or infinity on device {self._device}. "
                "Download its weights again, or use another model or device."
            )
        return outputs

    def _open_session(self) -> Any:
        resolve_device(self._device)  # An unpickled copy may be on a machine that lacks the device.
        graph = self.prepare()
        with self._lock, self._translate_errors():
            if self._session is None:
                self._session = create_session(graph, self._device, self._threads)
        if self._session is None:
            raise create_device_error(self._device)
        return self._session

    def _build_graph(self) -> Path | bytes:
        logger.info("Fetching and preparing %s.", self._weights.name)
        config, tensors = self._weights.read()
        try:
            graph = self._graph_factory(config, tensors)
        except (LookupError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            architecture = self._name.partition("-")[0]
            raise ModelError(f"{self._weights.name} is not a {architecture} model: {cause}.") from error
        return store_graph(self.key, graph) or graph

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """ONNX Runtime uses the same exception types for a failed allocation and for an invalid graph."""
        from onnxruntime.capi import onnxruntime_pybind11_state as native

        try:
            yield
        except (
            native.Fail,
            native.InvalidArgument,
            native.InvalidGraph,
            native.InvalidProtobuf,
            native.RuntimeException,
            RuntimeError,
        ) as error:
            if is_out_of_memory(error):
                raise MemoryError(f"Cannot run {self._weights.name} on device {self._device}.") from error
            raise ModelError(
                f"ONNX Runtime cannot run {self._weights.name} on device {self._device} ({error}). "
                "Use another model or device."
            ) from error
