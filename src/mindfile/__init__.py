"""A memory for AI agents that its owner can see and trust: plain Markdown, with undo."""

from importlib import import_module

from . import _errors
from ._public import listed_in_stub as _listed_in_stub, publish as _publish

__version__ = "0.1.0"

# The public names are listed in `__init__.pyi`. Each one's module is loaded when the name is first
# used, so that importing the package stays quick.
_MODULE_OF = _listed_in_stub(__file__)
__all__ = sorted(_MODULE_OF)
_publish(__name__, *vars(_errors).values())


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_MODULE_OF[name], __name__), name)
    _publish(__name__, value)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
