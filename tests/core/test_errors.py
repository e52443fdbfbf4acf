import pickle
from pathlib import Path

from coseg.core.errors import InputError, Option, OptionError


def test_option_error_formats_values_like_f_string():
    count, name = 1200, "a"
    error = OptionError("classes", t"is {count:,} for {name!r}, with {Option('method', 'miml')}.")
    assert isinstance(error, InputError)
    assert str(error) == "classes is 1,200 for 'a', with method='miml'."


def test_format_message_reaches_options_in_nested_templates_after_pickling():
    remedy = t"{Option('deep', False)} or {Option('out', Path('a'))}"
    error = pickle.loads(pickle.dumps(OptionError("model", t"needs {remedy}.")))
    assert error.parameter == "model"
    assert str(error) == "model needs deep=False or out='a'."
    assert error.format_message(lambda option: f"--{option.parameter}") == "--model needs --deep or --out."
