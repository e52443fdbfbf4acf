"""A private file that opens the editor, so that its token is on no command line."""

import html
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX, _SUFFIX = ".coseg-editor-", ".html"
_TEMPLATE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="refresh" content="0; url={url}">
<title>Opening coseg</title>
<a href="{url}">Open the editor</a>
</html>
"""


@contextmanager
def create_redirect_file(url: str, output_directory: Path) -> Iterator[Path]:
    """Yield an HTML file of mode 0600 that redirects to `url`, and delete it on exit.

    It is in `output_directory`, which is writable even if the home directory is not. A sandboxed browser has
    a private /tmp, and cannot read ~/.cache or the runtime directory.
    """
    # A killed editor does not delete its file, and a running editor no longer needs its own.
    for stale_path in output_directory.glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError):
            stale_path.unlink()
    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", prefix=_PREFIX, suffix=_SUFFIX, dir=output_directory, delete_on_close=False
    ) as file:
        file.write(_TEMPLATE.format(url=html.escape(url)))
        file.close()
        yield Path(file.name)
