import errno
import platform
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

import coseg
from coseg.cli import main

linux_only = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs RLIMIT_AS and glibc")
LIMITED_RUN = """
import resource, sys, psutil, coseg
from coseg.cli import main
{setup}

def run(*_, **__):
    limit = psutil.Process().memory_info().vms + {headroom_megabytes} * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    {statement}

coseg.run, sys.argv = run, ["coseg", "run", "images", "-o", "out", "--quiet"]
main()
"""


def run_with_memory_limit(setup, statement, headroom_megabytes):
    code = LIMITED_RUN.format(setup=setup, statement=statement, headroom_megabytes=headroom_megabytes)
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)


@pytest.fixture
def run_command(monkeypatch, capsys):
    """Calls a function in place of `coseg.run`, and returns the exit status and standard error."""
    monkeypatch.setattr(sys, "argv", ["coseg", "run", "images", "-o", "out"])
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")

    def run_command(function):
        monkeypatch.setattr(coseg, "run", lambda *_, **__: function(), raising=False)
        with pytest.raises(SystemExit) as system_exit:
            main()
        return system_exit.value.code, capsys.readouterr().err

    return run_command


@pytest.mark.parametrize(
    "allocate",
    [lambda: np.empty(2**58, np.uint8), lambda: cv2.resize(np.zeros((2, 2)), (2**27, 2**27))],
    ids=["NumPy", "OpenCV"],
)
def test_failed_allocation_exits_with_a_remedy(run_command, allocate):
    status, stderr = run_command(allocate)
    assert status == 2
    assert "fewer workers" in stderr and "Traceback" not in stderr


@pytest.mark.parametrize(
    ("error", "expected_status", "expected_text"),
    [
        (OSError(errno.ENOMEM, "Cannot allocate memory"), 2, "fewer workers"),
        (OSError(errno.ENOENT, "No such file", "out of memory.png"), 2, "out of memory.png: No such file"),
        (coseg.InputError("out of memory.png is empty."), 2, "is empty"),
        (ZeroDivisionError(), 2, "Traceback"),
        (BaseException("panic"), 2, "Traceback"),
        (EOFError(), 2, "Aborted"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_exception_never_exits_with_status_1(run_command, error, expected_status, expected_text):
    def raise_error():
        raise error

    status, stderr = run_command(raise_error)
    assert status == expected_status
    assert expected_text in stderr


@linux_only
@pytest.mark.parametrize(
    ("setup", "statement"),
    [
        ("import threading; threading.stack_size(2**26)", "threading.Thread().start()"),
        ("import numpy", "import cv2"),
        ("import numpy", "import llvmlite.binding"),
        ("import ctypes", "ctypes.CDLL(None).exit(1)"),
    ],
    ids=["thread", "extension module", "wrapped loader error", "native exit"],
)
def test_address_space_limit_exits_with_a_remedy(setup, statement):
    result = run_with_memory_limit(setup, statement, 16)
    assert result.returncode == 2
    assert "fewer workers" in result.stderr and "Traceback" not in result.stderr


@linux_only
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("progressive.jpg", {"progressive": True, "subsampling": 0}),
        ("lossy.webp", {"method": 0}),
        ("lossless.webp", {"method": 0, "lossless": True}),
        ("extended.webp", {"method": 0, "xmp": b"<x/>"}),
    ],
)
def test_decoder_out_of_memory_is_not_reported_as_corruption(tmp_path, name, options):
    Image.new("RGB", (3000, 2000), "red").save(tmp_path / name, **options)
    statement = f"Photo({str(tmp_path / name)!r}).pixels()"
    result = run_with_memory_limit("from coseg.io.images import Photo", statement, 36)
    assert result.returncode == 2
    assert "fewer workers" in result.stderr and "damaged" not in result.stderr
