from pathlib import Path

import coseg


def test_public_names_load_and_no_module_shadows_them():
    assert {"run", "Project", "OptionError"} <= set(coseg.__all__)
    assert not set(coseg.__all__) & {path.stem for path in Path(coseg.__file__).parent.iterdir()}
    assert all(callable(getattr(coseg, name)) for name in coseg.__all__)
