"""A line of public_api.txt may gain optional arguments. It may never go."""

import ast
import runpy

import pytest

from support import REPOSITORY


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(REPOSITORY / "scripts/api_reference.py"))


def parameters(line):
    """Those that can be passed by position, and the others, each with its default."""
    signature = "(" + line.partition("(")[2] if "(" in line else "()"
    signature = signature.replace("mindfile.OWNER", "OWNER")
    args = ast.parse(f"def f{signature}: pass").body[0].args
    names = [one.arg for one in (*args.posonlyargs, *args.args)]
    defaults = [None] * (len(names) - len(args.defaults)) + args.defaults
    by_name = {one.arg: d for one, d in zip(args.kwonlyargs, args.kw_defaults, strict=True)}
    by_name |= {"*": ast.Constant(None)} if args.vararg else {}
    by_name |= {"**": ast.Constant(None)} if args.kwarg else {}
    return (
        [(name, d and ast.unparse(d)) for name, d in zip(names, defaults, strict=True)],
        {name: d and ast.unparse(d) for name, d in by_name.items()},
    )


def breaks(released, now):
    """Whether a call that the released line allowed could fail, or mean something else."""
    (old_places, old_names), (places, names) = parameters(released), parameters(now)
    added = [*places[len(old_places) :], *((n, d) for n, d in names.items() if n not in old_names)]
    defaults = {**dict(places), **names}
    return (
        list(dict(places))[: len(old_places)] != list(dict(old_places))
        or any(
            name not in defaults or default not in (None, defaults[name])
            for name, default in (*old_places, *old_names.items())
        )
        or any(default is None for _, default in added)
    )


@pytest.mark.parametrize(
    ("now", "is_break"),
    [
        ("f(a, b=1, c=2, *, k=None, m=0)", False),
        ("f(a=None, b=1, *, k=None)", False),
        ("f(a, b, *, k=None)", True),
        ("f(a, *, k=None)", True),
        ("f(b, a=1, *, k=None)", True),
        ("f(a, b=2, *, k=None)", True),
        ("f(a, b=1)", True),
        ("f(a, b=1, *, k=None, needed)", True),
    ],
)
def test_what_counts_as_a_break(now, is_break):
    assert breaks("f(a, b=1, *, k=None)", now) == is_break


def test_every_released_signature_still_works(script):
    """For a release: python scripts/api_reference.py --pin"""
    now = {line.partition("(")[0]: line for line in script["signatures"]().splitlines()}
    released = script["PINNED"].read_text(encoding="utf-8").splitlines()
    assert [line for line in released if line.partition("(")[0] not in now] == []
    # These defaults were right for the default model alone. They now come from a model's own files.
    corrected = "pooling='mean', query_prefix='', text_prefix='', max_tokens=256"
    as_now = "pooling=None, query_prefix=None, text_prefix=None, max_tokens=None"
    released = [line.replace(corrected, as_now) for line in released]
    # A host's tools now count as outside unless it passes a list, even an empty one.
    released = [line.replace("untrusted=()", "untrusted=None") for line in released]
    released = [line.replace("file='onnx/model.onnx'", "file=None") for line in released]
    # A forget now hides the sources too, unless it is told not to.
    released = [line.replace("sources=False", "sources=True") for line in released]
    assert [line for line in released if breaks(line, now[line.partition("(")[0]])] == []


def test_the_reference_is_up_to_date(script):
    assert script["reference"]() == script["REFERENCE"].read_text(encoding="utf-8")
