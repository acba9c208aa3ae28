"""Forgetting and correcting a fact, wherever the agent could still read it.

When a model saves "Is pregnant", the library records which of the person's sentences that came
from. To forget the note is then to follow those pointers: the sentences are hidden, with the
replies and log lines of their turns, and the digest of their conversation. Code cannot know that
"first midwife appointment on the 20th" is about the same thing, so the reply lists such lines, and
the model names those that must go too.

    targets      what a call names: a note, a sentence that was only said, or a listed id
    forget       hiding a target's sources, and the reply that says what went
    related      the lines that the reply lists
    correct      showing an old note's sources only together with the note that replaces it
    consent      whether the person asked for it, in a turn that a web page may have steered
    provenance   `memory.why`: who wrote a note, from which words, and in place of what
    take_back    forgetting all that came from one conversation

Nothing here destroys text. What is hidden stays in its file, and an undo shows it again.
"""
