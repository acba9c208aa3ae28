"""A file of labels or retractions that has grown reads the same in parts as whole."""

from hypothesis import example, given, strategies as st

from mindfile._format.labels import Labels
from mindfile._format.layout import ROOT
from mindfile._format.retractions import Retractions

ROWS = [
    *("forgotten 1", "forgotten 3", "replaced 1 k n", "replaced 2 k n", "replaced 4 j n"),
    *(f"sentence {id_} p {key}" for id_ in "1234" for key in "st"),
    *("watch 1 a,b -", "watch 3 a c t", "note k f", "note j f", "note k g", "name f", "", "\0"),
]
lines = st.builds(str.__add__, st.sampled_from(ROWS), st.sampled_from(["\n", "\n", "\r\n", ""]))
pieces = st.lists(st.lists(lines, max_size=5).map("".join), min_size=2, max_size=5)


def meaning(one):
    found = {name: value for name, value in vars(one).items() if name != "watched"}
    return sorted(watch.line for watch in getattr(one, "watched", ())), found


@given(pieces)
@example(["sentence 1 p s\nwatch 1 a,b -\n", "forgotten 1\n"])
@example(["replaced 4 j n\nsentence 4 p s\n", "replaced 2 k n\nsentence 2 p s\n"])
@example(["note k", " f\n"])
def test_appended_lines_mean_what_they_would_in_a_fresh_read(pieces):
    for kind in (Labels, Retractions):
        data, known = b"", kind(ROOT, None)
        for piece in pieces:
            before, data = known, data + piece.encode()
            known = kind(ROOT, data, known)
            assert meaning(known) == meaning(kind(ROOT, data))
            assert meaning(before) == meaning(kind(ROOT, before.data))  # threads share it
