"""Permissions do not restrict root, so a regular file takes the place of each cache's parent directory."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import coseg


@pytest.fixture
def run_read_only(hub, tmp_path):
    """Runs Python with a copy of the package, where only `tmp_path / "tmp"` can hold a cache."""
    package = shutil.copytree(
        Path(coseg.__file__).parent, tmp_path / "site" / "coseg", ignore=shutil.ignore_patterns("__pycache__")
    )
    for initializer in list(package.rglob("__init__.py")):
        initializer.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    (tmp_path / "tmp").mkdir()
    variables = os.environ | {"PYTHONPATH": str(package.parent), "TMPDIR": str(tmp_path / "tmp")}
    for name in ("HOME", "XDG_CACHE_HOME", "HF_HOME", "COSEG_CACHE", "NUMBA_CACHE_DIR"):
        variables[name] = str(tmp_path / "home")

    def run_read_only(*arguments):
        command = [sys.executable, *arguments]
        result = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result

    return run_read_only


def test_run_needs_no_writable_cache(run_read_only, images, tmp_path):
    result = run_read_only("-m", "coseg", "run", images, "-o", "out", "--each")
    assert len(list((tmp_path / "out" / "masks").iterdir())) == 6
    assert all(name in result.stderr for name in ("HF_HOME", "COSEG_CACHE", "NUMBA_CACHE_DIR"))
    assert list((tmp_path / "tmp").iterdir()) == []


def test_temporary_download_is_reused_and_has_a_stable_fingerprint(run_read_only, hub):
    code = "from coseg.networks.weights import Weights as W; W('a/b').read(); print(W('a/b').fingerprint)"
    assert run_read_only("-c", code).stdout == run_read_only("-c", code).stdout
    assert sum(request.method == "GET" for request in hub.requests) == 4
