"""Tells whether a model's own code can reach PyTorch's CTC loss, which patching the model would leave as it is."""

import dis
import gc
import sys
from collections import ChainMap
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType, GeneratorType, ModuleType
from typing import cast

import torch

LOSSES = torch.nn.functional.ctc_loss, torch.ctc_loss, torch.nn.CTCLoss  # which may go by any name
LIBRARIES = {"ctcfast", "numpy", "torch", "transformers", *sys.stdlib_module_names}  # their code isn't followed
DEAD_ENDS = torch.Tensor, ModuleType, FrameType, GeneratorType  # the last three lead to everything


def has_own_loss(model: torch.nn.Module) -> bool:
    """It follows the model's layers, their methods, and whatever those name or hold, however indirectly.

    It asks for an object's `type`, since `isinstance` would run the code of a proxy.
    """
    waiting: list[object] = [model]
    seen: dict[int, object] = {}
    while waiting:
        found = waiting.pop()
        if issubclass(type(found), torch.nn.CTCLoss) or any(found is loss for loss in LOSSES):
            return True
        if id(found) not in seen:
            seen[id(found)] = found
            waiting += [part for part in _parts_of(found) if gc.is_tracked(part) or callable(part)]
    return False


def _parts_of(found: object) -> list[object]:
    kind = type(found)
    if issubclass(kind, type):
        bases = cast(type, found).__mro__
        members = [member for base in bases if _is_users(base.__module__) for member in vars(base).values()]
        return [*bases, *members]
    if kind is FunctionType:
        return _reached_by(cast(FunctionType, found))
    if issubclass(kind, torch.nn.Module):  # its hooks are not its own code
        return [kind, *(value for name, value in vars(found).items() if not name.endswith("_hooks"))]
    return [] if issubclass(kind, DEAD_ENDS) else gc.get_referents(found)


def _is_users(module: object) -> bool:
    return str(module).partition(".")[0] not in LIBRARIES


def _reached_by(function: FunctionType) -> list[object]:
    if not _is_users(function.__globals__.get("__name__")):  # a decorator's wrapper, perhaps
        return [vars(function).get("__wrapped__")]
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    enclosed = {name: value for name, cell in cells for value in gc.get_referents(cell)}
    scope = ChainMap[str, object](enclosed, function.__globals__, cast(dict[str, object], sys.modules))
    return [function.__defaults__, function.__kwdefaults__, *_named_in(function.__code__, scope)]


def _named_in(code: CodeType, scope: ChainMap[str, object]) -> Iterator[object]:
    """What its names stand for, also dotted ones that lead through modules, as `torch.nn.CTCLoss` does."""
    last: object = None
    imported: object = None
    for instruction in dis.get_instructions(code):
        operation, argument = instruction.opname, instruction.argval
        name = argument[-1] if "FAST" in operation and isinstance(argument, tuple) else argument  # two in one
        if isinstance(argument, CodeType):  # of a generator expression, a lambda or an inner function
            yield from _named_in(argument, scope)
        elif operation == "IMPORT_NAME":
            last = imported = sys.modules.get(name)
        elif operation == "IMPORT_FROM":
            last = _member(imported, name, imported)  # `import a.b as c` takes b from a
        elif operation in ("LOAD_ATTR", "LOAD_METHOD"):
            last = _member(last, name)
        elif operation in ("STORE_FAST", "STORE_DEREF") and last is not None:
            scope.setdefault(name, last)
        elif operation.startswith(("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST")):
            last = scope.get(name)
        elif operation != "EXTENDED_ARG":
            last = None
        yield last


def _member(owner: object, name: str, default: object = None) -> object:
    return vars(owner).get(name, default) if issubclass(type(owner), ModuleType) else None
