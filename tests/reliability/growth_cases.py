"""Readers of text on long runs of a few signs, which is where patterns and loops turn quadratic.

It runs as a child, under a cap on memory. A reader that raises, or that takes a hundred times what
linear work needs, ends it.
"""

import random
import signal
import sys
from datetime import UTC, date, datetime

from mindfile._erasure.text_finder import TextFinder
from mindfile._format import retractions
from mindfile._language import dates, likeness, numbers
from mindfile._recall import request, units
from mindfile._text import blocks, expiry, frontmatter, links, quoting
from mindfile._text.encoding import encode_like, from_bytes
from mindfile._text.merge import without_markers
from mindfile._text.secrets import mask_secrets

NOW = datetime(2030, 1, 3, tzinfo=UTC)
SIGNS = [
    *" \n\t\r.,:;!?'\"`*_-+=#>|<[](){}/\\@%&~aAz19",
    *"éß猫ก\u0301\u0316\u0f73\u0344\u200d\xa0\ufdfa😀",
    *("\u0301\u0316", "\n\n", "- ", "1. ", "# ", "> ", "    ", "```\n", "---\n", "a: ", "|-|\n"),
    *("<!--", "-->", "<div>", "[[", "]]", "](", "(until ", "2030-01-03", "<think>", "://", "sk-"),
    *("aB", "aaBB", "n't", "Mr. ", "not ", "last ", "3 ", "may ", "of ", "before ", "<<<<<<< "),
]


def read_blocks(text):
    for block in blocks.parse(text):
        assert block.key
        expiry.unexpired(block, NOW.date())
        blocks.without_comments(block.source)


READERS = {
    "tokenizer": units.analyse,
    "query": lambda text: request.Query(text, NOW),
    "dates": lambda text: dates.period_in(" ".join(text.lower().split()), date(2030, 1, 3)),
    "blocks": read_blocks,
    "frontmatter": lambda text: frontmatter.split(f"---\n{text[:16_000]}\n---\n"),
    "sentences": lambda text: retractions.sentences_of_file("log", text),
    "content": likeness.content_words,
    "numbers": lambda text: numbers.unsaid_numbers("Has 13 goats", text),
    "days": lambda text: dates.days_in(text, date(2030, 1, 1)),
    "comments": lambda text: (blocks.blotted(text), blocks.without_comments(text)),
    "links": links.links_in,
    "secrets": mask_secrets,
    "quoting": lambda text: quoting.quoted(quoting.without_thoughts(text + "think")),
    "markers": lambda text: without_markers(text, in_code=False),
    "encoding": lambda text: encode_like(from_bytes(text.encode() + b"\xff"), "x" + text),
    "purge": lambda text: TextFinder(["a1 z9 Anna"]).spans(text + " a1 z9 Anna"),
}


def texts(count, size):
    """Each sign alone, and then a few at random, repeated between two others."""
    chance = random.Random(0)
    for number in range(count):
        unit = SIGNS[number] if number < len(SIGNS) else "".join(chance.choices(SIGNS, k=3))
        start, end = chance.choice(["", "a", *SIGNS]), chance.choice(["", "a", *SIGNS])
        yield (start, unit, end), start + unit * (size // len(unit)) + end


def too_slow(*_):
    raise TimeoutError


if __name__ == "__main__":
    import resource

    name, count, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    resource.setrlimit(resource.RLIMIT_AS, (1024**3,) * 2)
    signal.signal(signal.SIGVTALRM, too_slow)
    for parts, text in texts(count, size):
        print(repr(parts), flush=True)
        signal.setitimer(signal.ITIMER_VIRTUAL, 1 + size / 25_000)
        READERS[name](text)
