"""Forgetting and correcting a fact, wherever the agent could still read it.

When a model saves "Is pregnant", the library records which of the person's sentences that came
from. To forget the note is then to follow those pointers: the sentences are hidden, with the
replies and log lines of their turns, and the digest of their conversation. Code cannot know that
"first midwife appointment on the 20th" is about the same thing, so the reply lists such lines, and
the model names those that must go too.

    targets      what a call names, and in an untrusted turn whether the person asked for it
    forget       hiding a target's sources, or tying them to the note that replaces it
    related      the lines that the reply of a forget lists
    provenance   `memory.why`: who wrote a note, from which words, and in place of what
    take_back    forgetting all that came from one conversation

Nothing here destroys text. What is hidden stays in its file, and an undo shows it again.
"""
