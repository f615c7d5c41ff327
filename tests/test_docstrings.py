"""Every public docstring has an example, and it prints what it says."""

import doctest
import importlib
import inspect
import pkgutil

import pytest

import ctcfast
from ctcfast.metrics import ctc_scorer


def public_objects():
    bridges = [info.name for info in pkgutil.iter_modules(ctcfast.__path__, "ctcfast.") if "._" not in info.name]
    objects = {}
    for module in map(importlib.import_module, ["ctcfast", *bridges]):
        exported = {f"{module.__name__}.{name}": getattr(module, name) for name in getattr(module, "__all__", [])}
        objects |= {name: value for name, value in exported.items() if callable(value)}
    classes = {name: value for name, value in objects.items() if inspect.isclass(value)}
    for owner, cls in (classes | {"scorer": type(ctc_scorer())}).items():
        for name, member in vars(cls).items():
            is_code = inspect.isfunction(member) or hasattr(member, "fget") or hasattr(member, "func")
            is_code |= isinstance(member, classmethod)
            if is_code and member.__doc__ and not name.startswith("_"):
                objects[f"{owner}.{name}"] = member
    return objects


OBJECTS = public_objects()


def test_each_kind_of_docstring_is_found():
    names = "ctc_loss Word Alignment.tokens Vocabulary.blank Vocabulary.load torch.CTCLoss plot.plot_alignment"
    assert {f"ctcfast.{name}" for name in names.split()} | {"scorer.set_score_request"} <= OBJECTS.keys()


@pytest.mark.parametrize("name", OBJECTS)
def test_example(name, tmp_path, monkeypatch):
    if name.endswith("patch_transformers"):
        pytest.importorskip("transformers")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(OBJECTS[name].__doc__, {}, name, None, None)
    results = doctest.DocTestRunner(verbose=False).run(example)
    assert results.attempted and not results.failed
