"""What a gateway or a mail program wraps around every message: a header, a signature."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from .._language.words import terms_of
from .._text.patterns import pattern
from .index import Unit

#: How many of people's latest messages are compared.
SAMPLE = 20
_MIN_MESSAGES = 3
_SHARE_OF_MESSAGES = 0.6
#: A group in brackets, which may span lines; or else up to the end of a line or a bar.
_PIECE = pattern(r"\s*(?:\{(?:[^{}]|\{[^{}]*\})*\}|\[[^\[\]]*\]|[^\n|{]+\|?|\S)")


def may_be_wrapped(text: str) -> bool:
    return len(_PIECE.findall(text.strip())) > 1


def shared_terms(messages: Sequence[Unit]) -> frozenset[str]:
    """The terms that most of these messages have."""
    counts = Counter(term for one in messages for term in {*one.said.split(), *one.asked.split()})
    least = max(_MIN_MESSAGES, _SHARE_OF_MESSAGES * len(messages))
    return frozenset(term for term, count in counts.items() if count >= least and term.isalpha())


def unwrapped(text: str, shared: frozenset[str]) -> str:
    """The text without the pieces at its start and its end that are made of shared terms."""
    if not shared:
        return text
    pieces = _PIECE.findall(text)
    own = [at for at, piece in enumerate(pieces) if _is_own(piece, shared)]
    return "".join(pieces[own[0] : own[-1] + 1]).strip() if own else text


def _is_own(piece: str, shared: frozenset[str]) -> bool:
    # Ids and times differ in each header, so terms with digits tell nothing either way.
    terms = [term for term in terms_of(piece) if term.isalpha()]
    if not terms:
        return any(map(str.isalpha, piece)) and not any(map(str.isdigit, piece))
    is_bracketed = piece.lstrip().startswith(("{", "["))
    common = sum(term in shared for term in terms)
    return common < len(terms) / (3 if is_bracketed else 1.6)
