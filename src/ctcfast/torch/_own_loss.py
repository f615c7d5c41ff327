"""Tells whether a model's own code calls a CTC loss, which patching the model would leave as it is."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType

import torch

NAMES = {"ctc_loss", "_ctc_loss", "CTCLoss"}
LOSSES = torch.nn.functional.ctc_loss, torch.ctc_loss, torch.nn.CTCLoss  # which may go by any name
LIBRARIES = {"ctcfast", "numpy", "torch", "transformers", *sys.stdlib_module_names}  # their code isn't followed


def has_own_loss(model: torch.nn.Module) -> bool:
    """It follows the model's modules, their methods, and whatever those name or hold, however indirectly."""
    waiting: list[object] = [model]
    seen: dict[int, object] = {}
    while waiting:
        found = waiting.pop()
        if id(found) in seen:
            continue
        seen[id(found)] = found
        if isinstance(found, torch.nn.CTCLoss) or any(found is loss for loss in LOSSES):
            return True
        if isinstance(found, FunctionType) and _is_users(found):
            names = _names_in(found.__code__)
            if names & NAMES:
                return True
            waiting.extend(_named_by(found, names))
        waiting.extend(_parts_of(found))
    return False


def _is_users(definition: FunctionType | type) -> bool:
    """A decorator gives its wrapper the `__module__` of what it wraps, but not the globals."""
    module = definition.__module__ if isinstance(definition, type) else definition.__globals__.get("__name__")
    return str(module).partition(".")[0] not in LIBRARIES


def _names_in(code: CodeType) -> set[str]:
    """Generator expressions, lambdas and inner functions have code of their own."""
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _named_by(function: FunctionType, names: set[str]) -> list[object]:
    """A name may be a global, or a member of any module that the function can reach."""
    named = [function.__globals__[name] for name in names if name in function.__globals__]
    named += [sys.modules[name] for name in names if name in sys.modules]  # for an import inside the function
    named += [function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is empty
            named.append(cell.cell_contents)
    modules: list[ModuleType] = []
    for each in named:  # as the list grows
        if isinstance(each, ModuleType) and each not in modules:
            modules.append(each)
            named += [vars(each)[name] for name in names if name in vars(each)]
    return named


def _parts_of(found: object) -> Iterator[object]:
    if isinstance(found, type):
        yield from (member for each in found.__mro__ if _is_users(each) for member in vars(each).values())
    elif isinstance(found, FunctionType):
        yield vars(found).get("__wrapped__")
    elif isinstance(found, MethodType | staticmethod | classmethod):
        yield found.__func__
    elif isinstance(found, property):
        yield found.fget
    elif isinstance(found, partial):
        yield from (found.func, found.args, found.keywords)
    elif isinstance(found, dict | list | tuple):
        yield from filter(callable, found.values() if isinstance(found, dict) else found)
    elif callable(found) or _is_users(type(found)):  # a module keeps its own modules and its hooks in dicts
        yield type(found)
        yield from getattr(found, "__dict__", {}).values()
