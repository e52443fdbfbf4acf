import json
import re
from importlib import import_module

import numpy as np
import pytest

import coseg
from benchmarks import pages
from benchmarks.__main__ import main
from benchmarks.harness import results
from benchmarks.harness.network_cache import cache_network_outputs
from benchmarks.harness.tables import Column, define_table, format_table, join_tables, serialize_tables
from benchmarks.registry import BENCHMARKS, Benchmark
from coseg.networks.runtime import Network

TABLE = define_table("Title", "Method.", "Group", Column("IoU", "score"), Column("Time", "s"))


@pytest.fixture
def results_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "RESULTS_DIRECTORY", tmp_path)
    monkeypatch.setattr(Benchmark, "run", lambda *_: [TABLE.create_row("cow", np.float32(0.9), None)])
    return tmp_path


@pytest.mark.parametrize("page_name", pages.PAGE_NAMES)
def test_committed_page_equals_generated_page(page_name):
    committed_page = (pages.DOCS_DIRECTORY / page_name).read_text("utf-8")
    assert committed_page == pages.render_page(page_name), "Run `python -m benchmarks.pages`."


def test_templates_and_manual_name_every_benchmark():
    templates = "".join(path.read_text("utf-8") for path in pages.TEMPLATE_DIRECTORY.iterdir())
    rendered_names = re.findall(r"\w+", " ".join(re.findall(r"render_tables\((.+)\)", templates)))
    recorded_names = {path.stem for path in results.RESULTS_DIRECTORY.iterdir()}
    assert sorted(rendered_names) == sorted(BENCHMARKS.keys() | recorded_names)
    manual = (pages.DOCS_DIRECTORY / "benchmarks.md").read_text("utf-8")
    assert [name for name in BENCHMARKS if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("module", sorted({benchmark.module for benchmark in BENCHMARKS.values()}))
def test_benchmark_module_imports(module):
    assert callable(import_module(f"benchmarks.suites.{module}").run_benchmark)


def test_only_timed_benchmarks_record_time_or_memory():
    for name, benchmark in BENCHMARKS.items():
        if document := results.read_results(name):
            units = {column["unit"] for table in document["tables"] for column in table["columns"]}
            assert bool(units & {"s", "CPU s", "ms", "CPU ms", "MB"}) == benchmark.is_timed, name


def test_row_rejects_formatted_numbers_and_wrong_lengths():
    with pytest.raises(TypeError, match="'IoU' takes a number"):
        TABLE.create_row("cow", "0.9", 1)
    with pytest.raises(ValueError, match="3 columns"):
        TABLE.create_row("cow", 0.9)


def test_join_merges_rows_by_label_and_omits_empty_columns():
    memory_table = define_table("Title", "Method.", "Group", Column("Memory", "MB"))
    rows = [
        TABLE.create_row("cow", 0.9, np.nan),
        memory_table.create_row("cat", 5),
        memory_table.create_row("cow", 1234.4),
    ]
    assert format_table(join_tables(serialize_tables(rows))).splitlines() == [
        "| Group | IoU | Memory (MB) |",
        "| --- | --: | --: |",
        "| cow | 0.900 | 1,234 |",
        "| cat |  | 5 |",
    ]


def test_full_run_writes_numbers_with_provenance(results_directory):
    assert main([str(results_directory), "quality"]) == 0
    document = json.loads((results_directory / "quality.json").read_bytes())
    assert document["version"] == coseg.__version__
    assert document.keys() >= {"command", "commit", "hardware"}
    assert document["tables"][0]["rows"] == [["cow", 0.9, None]]
    assert document["tables"][0]["columns"][2] == {"name": "Time", "unit": "s"}
    assert "| cow | 0.900 |" in pages.render_tables("quality")


def test_trial_run_writes_no_results(results_directory):
    assert main([str(results_directory), "quality", "--limit", "1"]) == 0
    assert list(results_directory.iterdir()) == []


def test_failed_benchmark_sets_exit_status_and_later_ones_run(results_directory, monkeypatch):
    monkeypatch.setattr(
        Benchmark, "run", lambda benchmark, _: [TABLE.create_row()] if benchmark.is_timed else []
    )
    assert main([str(results_directory), "speed", "quality"]) == 1
    assert [path.name for path in results_directory.iterdir()] == ["quality.json"]


def test_timed_benchmark_ignores_cache_option(results_directory, monkeypatch):
    original_call, is_cached = Network.__call__, []
    monkeypatch.setattr(
        Benchmark, "run", lambda *_: is_cached.append(Network.__call__ is not original_call) or []
    )
    main([str(results_directory), "quality", "speed", "--cache", str(results_directory / "cache")])
    assert is_cached == [True, False]


def test_cache_distinguishes_networks_and_inputs_and_replaces_truncated_files(tmp_path, monkeypatch):
    class FakeNetwork(Network):
        key = None

        def __init__(self, key):
            self.key = key

    calls = []
    monkeypatch.setattr(
        Network, "__call__", lambda network, pixels: calls.append(network.key) or [pixels + 1, -pixels]
    )
    first, second, pixels = FakeNetwork("first"), FakeNetwork("second"), np.arange(4, dtype=np.float32)
    with cache_network_outputs(tmp_path):
        first(pixels=pixels)
        assert [output.tolist() for output in first(pixels=pixels)] == [[1, 2, 3, 4], [0, -1, -2, -3]]
        assert calls == ["first"]
        first(pixels=pixels + 1)
        first(pixels=pixels.reshape(2, 2))
        second(pixels=pixels)
        (path,) = (tmp_path / "second").iterdir()
        path.write_bytes(path.read_bytes()[:50])
        second(pixels=pixels)
    assert calls == ["first"] * 3 + ["second"] * 2
