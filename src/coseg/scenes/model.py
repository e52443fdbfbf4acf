"""A trained scene model and its file format."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from coseg.core.constants import MAX_CLASSES
from coseg.core.types import Array, FloatArray
from coseg.io.model_files import get_validated_array, open_model, write_model
from coseg.scenes.crf import TERMS
from coseg.scenes.grammar import Grammar
from coseg.scenes.head import ClassificationHead
from coseg.scenes.potentials import PotentialTables, fit_tables
from coseg.scenes.superpixels import HISTOGRAM_BINS

FORMAT_VERSION = 1
# The file's keys for the fields of `PotentialTables` and `ClassificationHead`, in order.
_TABLE_KEYS = ("area", "context", "pair_centroid", "pair_area", "pair_context")
_HEAD_KEYS = ("inner", "inner_bias", "outer", "outer_bias", "direct")
_DEPTH_KEY = "depth_slopes"
_UNSEEN_CLASS_BIAS = -1000


@dataclass(frozen=True, eq=False)
class SceneModel:
    """The class with index i has the id i + 1."""

    names: tuple[str, ...]
    grammar: Grammar
    histograms: FloatArray
    frequencies: FloatArray
    """Each class's fraction of the labeled pixels."""
    tables: PotentialTables
    weights: FloatArray
    """In the order of the CRF's `TERMS`."""
    grammar_table: FloatArray
    head: ClassificationHead | None
    depth_coefficients: FloatArray | None = None
    """Maps the head's input features to log depth; see `depth_cue.py`."""
    network: str | None = None
    """The DINOv2 model that provides the features, or `None` for the default ones."""

    @property
    def term_weights(self) -> dict[str, float]:
        return dict(zip(TERMS, self.weights.tolist(), strict=True))

    @property
    def unseen_classes(self) -> list[str]:
        """The classes that occur in no training mask, and so are never predicted."""
        return [name for name, frequency in zip(self.names, self.frequencies, strict=True) if not frequency]

    @cached_property
    def class_bias(self) -> FloatArray:
        return np.where(self.frequencies > 0, 0, _UNSEEN_CLASS_BIAS).astype(np.float32)

    def to_arrays(self) -> dict[str, Array]:
        """Return the file's contents. The parser's `recipe` depends on their order."""
        return {
            "names": np.array(self.names),
            "grammar": np.array(self.grammar.text),
            "network": np.array(self.network or ""),
            "histograms": self.histograms,
            "frequencies": self.frequencies,
            "weights": self.weights,
            **dict(zip(_TABLE_KEYS, self.tables, strict=True)),
            **(dict(zip(_HEAD_KEYS, self.head, strict=True)) if self.head else {}),
            **({} if self.depth_coefficients is None else {_DEPTH_KEY: self.depth_coefficients}),
        }

    def save(self, path: Path) -> None:
        write_model(path, "scene", FORMAT_VERSION, self.to_arrays())

    @classmethod
    def load(cls, path: Path) -> SceneModel:
        with open_model(path, "scene", FORMAT_VERSION) as arrays:

            def get_floats(key: str, shape: tuple[int | None, ...]) -> FloatArray:
                return get_validated_array(arrays, key, "f", *shape)

            names = tuple(get_validated_array(arrays, "names", "U", None).tolist())
            count = len(names)
            histograms = get_floats("histograms", (count, HISTOGRAM_BINS))
            frequencies = get_floats("frequencies", (count,))
            if not 2 <= count <= MAX_CLASSES or min(histograms.min(), frequencies.min()) < 0:
                raise ValueError("invalid names, histograms or frequencies")
            head, depth_coefficients = None, None
            if _HEAD_KEYS[0] in arrays:
                inputs, hidden = get_floats(_HEAD_KEYS[0], (None, None)).shape
                shapes = (inputs, hidden), (hidden,), (hidden, count), (count,), (inputs, count)
                head = ClassificationHead(*map(get_floats, _HEAD_KEYS, shapes, strict=True))
                depth_coefficients = get_floats(_DEPTH_KEY, (inputs,)) if _DEPTH_KEY in arrays else None
            grammar = Grammar.parse(get_validated_array(arrays, "grammar", "U").item(), "the model's grammar")
            table_shapes = [table.shape for table in fit_tables([], count)]
            return cls(
                names,
                grammar,
                histograms,
                frequencies,
                PotentialTables(*map(get_floats, _TABLE_KEYS, table_shapes, strict=True)),
                get_floats("weights", (len(TERMS),)),
                grammar.build_compatibility_table(names),
                head,
                depth_coefficients,
                get_validated_array(arrays, "network", "U").item() or None,
            )
