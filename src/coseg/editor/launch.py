"""`coseg.edit`."""

import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack, suppress

from coseg.api.editing import prepare_project
from coseg.api.project import Project
from coseg.core.constants import Device
from coseg.core.progress import ProgressCallback
from coseg.core.validation import validate_arguments
from coseg.editor.redirect import create_redirect_file
from coseg.editor.server import serve_project
from coseg.io.files import PathInput


@validate_arguments
def edit(
    source: PathInput,
    out: PathInput | None = None,
    *,
    port: int = 0,
    browser: bool = True,
    device: Device = "auto",
    progress: ProgressCallback | None = None,
    ready: Callable[[str], None] = print,
) -> None:
    """Serve the editor, in which masks are corrected in the browser, until interrupted with Ctrl-C.

    Args:
        source: A run's output directory; or a directory of images, or one image, to run on first.
        out: The output directory of that first run. The default is the path of `source` plus `-coseg`.
        port: The port on 127.0.0.1. 0 selects a free port.
        browser: Whether to open the page, through a private redirect file in the output directory.
        device: Where the networks run: for the first run, the tools and "Apply to the rest".
        progress: As for `coseg.run`. Called during the first run only.
        ready: Called with the page's URL, which contains this launch's token.

    Raises:
        InputError: `port` or `device` is unavailable; `out` is given although `source` is a project; or the
            output directory holds a run with other options, which the first run would drop.
    """
    output_directory, _ = prepare_project(source, out, device=device, progress=progress)
    project = Project(output_directory, device=None if device == "auto" else device)
    with serve_project(project, port, device) as url, ExitStack() as stack, suppress(KeyboardInterrupt):
        ready(url)
        if browser:
            redirect_path = stack.enter_context(create_redirect_file(url, project.out))
            # `webbrowser.open` blocks if the browser runs in the terminal.
            threading.Thread(target=webbrowser.open, args=[redirect_path.as_uri()], daemon=True).start()
        while True:
            time.sleep(60)
