"""The files in benchmarks/results: one JSON document per benchmark."""

import json
import os
import platform
import re
import subprocess
from decimal import Decimal
from pathlib import Path
from typing import Any

import coseg
from benchmarks.harness.tables import SerializedTable

RESULTS_DIRECTORY = Path(__file__).parents[1] / "results"


def _run_git(*arguments: str) -> str:
    """Return the output of git in the repository root, or an empty string outside a checkout."""
    try:
        process = subprocess.run(
            ["git", *arguments], cwd=Path(__file__).parents[2], capture_output=True, text=True
        )
    except FileNotFoundError:
        return ""
    return process.stdout.strip()


def _get_processor_name() -> str:
    path = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.+)", path.read_text()) if path.exists() else None
    return match[1] if match else platform.processor() or platform.machine()


def collect_provenance(name: str) -> dict[str, str | None]:
    """Return the command, version, commit and hardware of a run of the benchmark `name`."""
    commit = _run_git("rev-parse", "--short", "HEAD")
    # Results and docs are excluded, because running the benchmarks modifies them.
    is_dirty = _run_git("status", "--porcelain", "--", "src", "benchmarks", ":!benchmarks/results")
    processor = f"{os.process_cpu_count()} cores of {_get_processor_name()}"
    return {
        "command": f"python -m benchmarks DATA {name}",
        "version": coseg.__version__,
        "commit": (f"{commit}-dirty" if is_dirty else commit) or None,
        "hardware": f"{processor}, {platform.system()}, Python {platform.python_version()}",
    }


def _encode_json(value: Any, indent: str = "") -> str:
    """Like `json.dumps`, but with one row per line for readable diffs, and with support for `Decimal`."""
    if not isinstance(value, dict | list):
        return f"{value:f}" if isinstance(value, Decimal) else json.dumps(value)
    children = list(value.values()) if isinstance(value, dict) else value
    items = [_encode_json(child, indent + "  ") for child in children]
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    if isinstance(value, dict):
        items = [f"{json.dumps(key)}: {item}" for key, item in zip(value, items, strict=True)]
    if not any(isinstance(child, dict | list) for child in children):
        return opening + ", ".join(items) + closing
    lines = ",\n".join(f"{indent}  {item}" for item in items)
    return f"{opening}\n{lines}\n{indent}{closing}"


def write_results(name: str, provenance: dict[str, str | None], tables: list[SerializedTable]) -> Path:
    path = RESULTS_DIRECTORY / f"{name}.json"
    path.write_text(
        _encode_json({"benchmark": name, **provenance, "tables": tables}) + "\n", "utf-8", newline="\n"
    )
    return path


def read_results(name: str) -> dict[str, Any] | None:
    path = RESULTS_DIRECTORY / f"{name}.json"
    return json.loads(path.read_bytes(), parse_float=Decimal) if path.exists() else None
