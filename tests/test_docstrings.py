import doctest
import importlib
import inspect
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("tropical/**/*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_in_a_modules_docstrings_are_right(name):
    import keras

    failed, attempted = doctest.testmod(importlib.import_module(name), extraglobs={"keras": keras})
    assert attempted and not failed


@pytest.mark.parametrize("name", [path.parent.name for path in sorted(ROOT.glob("tropical/*/__init__.py"))])
def test_signatures_can_be_read_though_some_types_are_imported_only_for_mypy(name):
    package = importlib.import_module(f"tropical.{name}")
    for _, function in inspect.getmembers(package, inspect.isfunction):
        assert inspect.signature(function).return_annotation is not inspect.Signature.empty
