"""The names of the benchmarks, and how each is run."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module

from benchmarks.harness.context import Context
from benchmarks.harness.tables import Row


@dataclass(frozen=True)
class Benchmark:
    """A call of `run_benchmark(context, *arguments)` in a module of `benchmarks.suites`.

    `is_timed` marks a benchmark that measures time or memory, which never uses the network cache.
    """

    module: str
    arguments: tuple[str, ...] = ()
    is_timed: bool = False

    def run(self, context: Context) -> Iterator[Row]:
        return import_module(f"benchmarks.suites.{self.module}").run_benchmark(context, *self.arguments)


_ACCURACY_MODULES = (
    *("pedestrians", "mixed", "synthetic", "examples", "apply", "mattes", "products", "boxes"),
    *("cut_prompts", "texture", "scene", "scene_parts", "sam", "miml"),
)
_TIMED_MODULES = (
    *("speed", "best_speed", "footprint", "sizes", "matrix", "scaling", "apply_speed", "editor", "export"),
    *("cut", "cut_speed", "texture_speed", "scene_speed", "maxflow", "sam_speed"),
    *("multisearch_speed", "miml_speed"),
)

BENCHMARKS = {
    "quality": Benchmark("quality", ("fast", "balanced")),
    "best": Benchmark("quality", ("best",)),
    **{name: Benchmark("foreground", (name,)) for name in ("scans", "davis", "carvana", "lesions")},
    **{name: Benchmark("instances", (name,)) for name in ("dense", "sparse")},
    **{name: Benchmark(name) for name in _ACCURACY_MODULES},
    **{f"multisearch_{name}": Benchmark("multisearch", (name,)) for name in ("classical", "deep", "sam")},
    **{name: Benchmark(name, is_timed=True) for name in _TIMED_MODULES},
}
