"""What lets a class that is defined in a private module be found and shown by its public name."""

from __future__ import annotations

import os
from importlib import import_module
from itertools import pairwise
from typing import Any, ForwardRef


def listed_in_stub(file: str) -> dict[str, str]:
    """Return each name that the stub beside a module's file imports, with where it comes from.

    For `from ._turn import Turn as Turn`, that is `{"Turn": "._turn"}`. The words are simply split,
    since parsing them as Python would slow down every start.
    """
    with open(os.path.splitext(file)[0] + ".pyi", encoding="utf-8") as stub:
        imports = [one.replace(",", " ").split() for one in stub.read().split("\nfrom ")[1:]]
    return {name: words[0] for words in imports for word, name in pairwise(words) if word == "as"}


def publish(module: str, *values: object) -> None:
    """Let tracebacks, reprs and pickles name each class among `values` as `module.Class`."""
    for kind in values:
        if not isinstance(kind, type) or "._" not in kind.__module__:
            continue
        # `typing.get_type_hints` looks up a class's annotations in the module that `__module__`
        # names, so each must now say where it was written.
        annotations = vars(kind).get("__annotations__", {})
        for name, annotation in annotations.items():
            if isinstance(annotation, str):
                annotations[name] = ForwardRef(annotation, module=kind.__module__, is_class=True)
        if "__attrs_attrs__" in vars(kind):
            _complete_namespace(kind)
        kind.__module__ = module


def _complete_namespace(kind: type) -> None:
    """Let the annotations of an `__init__` that attrs wrote be evaluated.

    attrs gives it a copy of the module's names so far. That lacks the class itself, and the names
    that the annotations of inherited fields use.
    """
    names = vars(kind)["__init__"].__globals__
    names.setdefault(kind.__name__, kind)
    for base in kind.__mro__[1:]:
        if "__attrs_attrs__" in vars(base):
            for name, value in vars(base)["__init__"].__globals__.items():
                names.setdefault(name, value)


class LazyModule:
    """Stands for a module in annotations, so that it is imported only if they are evaluated."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)
