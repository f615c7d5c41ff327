"""Every public name is in the reference, and its docstring covers its arguments and has an example that holds."""

import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest
from tones import TALK, save_model, say

import ctcfast
from ctcfast.metrics import ctc_scorer

REFERENCE = Path(__file__).parents[2] / "docs" / "reference"


def exported_names():
    bridges = [info.name for info in pkgutil.iter_modules(ctcfast.__path__, "ctcfast.") if "._" not in info.name]
    modules = map(importlib.import_module, ["ctcfast", *bridges])
    return {f"{each.__name__}.{name}": getattr(each, name) for each in modules for name in getattr(each, "__all__", [])}


def public_objects():
    objects = {name: value for name, value in exported_names().items() if callable(value)}
    classes = {name: value for name, value in objects.items() if inspect.isclass(value)}
    for owner, cls in (classes | {"scorer": type(ctc_scorer())}).items():
        for name, member in vars(cls).items():
            is_code = inspect.isfunction(member) or hasattr(member, "fget") or hasattr(member, "func")
            is_code |= isinstance(member, classmethod)
            if is_code and not name.startswith("_") and name != "get_metadata_routing":  # which scikit-learn calls
                objects[f"{owner}.{name}"] = member
    return objects


OBJECTS = public_objects()


def test_each_kind_of_docstring_is_found():
    names = "ctc_loss Word Alignment.tokens Vocabulary.blank Vocabulary.load torch.CTCLoss plot.plot_alignment"
    assert {f"ctcfast.{name}" for name in names.split()} | {"scorer.set_score_request"} <= OBJECTS.keys()


@pytest.mark.parametrize("name", OBJECTS)
def test_example(name, tmp_path, monkeypatch):
    if name.endswith(("patch_transformers", "from_pretrained")):
        pytest.importorskip("transformers")
    monkeypatch.chdir(tmp_path)
    if name.startswith("ctcfast.speech."):
        save_model(tmp_path / "model")
        say("talk.wav", TALK)
    example = doctest.DocTestParser().get_doctest(OBJECTS[name].__doc__, {}, name, None, None)
    results = doctest.DocTestRunner(verbose=False).run(example)
    assert results.attempted and not results.failed


def test_the_reference_lists_each_exported_name():
    """The methods and properties of a class come with it."""
    listed = set()
    for page in REFERENCE.glob("*.rst"):
        text = page.read_text("utf-8")
        for module in re.findall(r"\.\. (?:current)?module:: (\S+)", text):
            names = re.findall(r"\.\. (?:auto)?(?:function|class|data):: (\w+)", text)
            listed |= {f"{module}.{name}" for name in names}
    assert listed == exported_names().keys()


def documented_arguments(docstring):
    """The names that head the entries of its Parameters or Attributes."""
    section = re.search(r"(?ms)^(?:Parameters|Attributes)\n-+\n(.*?)\n\n", inspect.cleandoc(docstring))
    heads = re.findall(r"(?m)^\**(\w+(?:, \w+)*)", section[1]) if section else []
    return {name for head in heads for name in head.split(", ")}


@pytest.mark.parametrize("name", OBJECTS)
def test_each_argument_is_documented(name):
    function = getattr(OBJECTS[name], "__func__", OBJECTS[name])
    is_only_a_result = function in (ctcfast.Alignment, ctcfast.Hypothesis, ctcfast.Stream)
    if callable(function) and not is_only_a_result:
        assert documented_arguments(function.__doc__) == inspect.signature(function).parameters.keys() - {"self", "cls"}
