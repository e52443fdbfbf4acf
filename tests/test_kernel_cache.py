import errno
import runpy
import sys
import tempfile
from types import ModuleType

import numba
import pytest

SOURCE = "from coseg.core.jit import kernel\n\n@kernel\ndef add_constant(x):\n    return x + 0x12345678\n"


@pytest.fixture
def call_kernel(tmp_path, monkeypatch):
    """Defines the kernel again, as a new process does, and returns whether it came from the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "example", ModuleType("example"))
    (tmp_path / "example.py").write_text(SOURCE)

    def call_kernel():
        function = runpy.run_path(str(tmp_path / "example.py"), run_name="example")["add_constant"]
        assert function(1) == 0x12345679
        return bool(function.stats.cache_hits)

    return call_kernel


@pytest.mark.parametrize(
    ("suffix", "corrupt"),
    [
        ("nbi", lambda data: b""),
        ("nbi", lambda data: data[:-20]),
        ("nbc", lambda data: data[:-20]),
        ("nbc", lambda data: data.replace(b"\x78\x56\x34\x12", b"\x00\x56\x34\x12")),
    ],
)
def test_corrupt_entry_is_replaced(call_kernel, tmp_path, suffix, corrupt):
    assert not call_kernel()
    (path,) = tmp_path.rglob(f"*.{suffix}")
    original = path.read_bytes()
    path.write_bytes(corrupt(original))
    if path.read_bytes() == original:
        pytest.skip("this architecture does not store the constant as four bytes")
    assert [call_kernel(), call_kernel()] == [False, True]


def test_read_only_cache_is_still_read(call_kernel, monkeypatch):
    def refuse(**_):
        raise OSError(errno.EROFS, "Read-only file system")

    assert not call_kernel()
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    assert call_kernel()
