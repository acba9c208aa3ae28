import asyncio
import json
import os
import random
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing

import pytest

from mindfile import Message, NotFoundError, Workspace
from mindfile._format.layout import home_of
from mindfile._recall.index import Index
from mindfile._recall.indexes import forget_spaces
from mindfile.semantic import LocalEmbedder
from support import HOME, texts

pytest.importorskip("numpy")

NOTES = ["Sam cannot eat peanuts", "The boiler was serviced in May", "Rent is due on the first"]


class Letters:
    """Texts are close if they have the same letters."""

    def __init__(self, name="letters"):
        self.name, self.seen = name, []

    def __call__(self, texts):
        self.seen += texts
        return [[text.count(letter) for letter in "abcdefghijklmnopqrstuvwxyz"] for text in texts]


@pytest.fixture(scope="module")
def minilm():
    pytest.importorskip("onnxruntime")
    embedder = LocalEmbedder()
    try:
        embedder.load()
    except NotFoundError as error:
        pytest.skip(str(error))
    return embedder


def furnished(ws):
    memory = ws.agent("support")
    for number, note in enumerate(NOTES):
        memory.remember(note, topic=f"t{number}")
    return memory


@pytest.mark.slow
def test_minilm_finds_what_shares_no_word(open_ws, minilm):
    memory = furnished(open_ws(embedder=minilm))
    memory.conversation("a").add("My violin needs new strings", speaker="Ann")
    assert not open_ws().agent("support").recall.search("heating maintenance")
    assert memory.recall.search("heating maintenance")[0].text == NOTES[1]
    assert memory.recall.search("orchestra")[0].speaker == "Ann"
    assert memory.recall.search("orchestra", kind="topic", tag="none").covered == 0
    assert texts(memory.context("Does Sam have a nut allergy?").recalled) == [NOTES[0]]
    assert memory.context("Explain how volcanoes form").recalled == ()


@pytest.mark.parametrize(
    ("said", "asked", "unrelated"),
    [
        (
            ["Мою сестру зовут Ольга", "Котёл чинили в марте", "Поезд уходит рано утром"],
            "Когда чинили котёл?",
            "Почему извергаются вулканы?",
        ),
        (
            ["Meine Schwester heißt Olga", "Der Kessel wurde im März repariert", "Züge sind spät"],
            "Wann wurde der Kessel repariert?",
            "Welche Vulkane brechen häufig aus?",
        ),
    ],
)
def test_the_english_model_leaves_another_language_to_the_words(
    open_ws, minilm, said, asked, unrelated
):
    memory = open_ws(embedder=minilm).agent("support")
    for number, note in enumerate(said):
        memory.remember(note, topic=f"t{number}")
    assert texts(memory.context(asked).recalled) == [said[1]]
    assert memory.context(unrelated).recalled == ()
    assert all(map(any, minilm.embed_queries(["veganism", "Is José at the café?", "42"])))


def test_a_vector_does_not_depend_on_its_batch(minilm):
    alone, (_, beside) = minilm(["a dog"])[0], minilm(["long words " * 900, "a dog"])
    assert alone == pytest.approx(beside, abs=1e-4)


FORKS = """
import gc, os, signal
from mindfile.semantic import LocalEmbedder

embedder = LocalEmbedder()
before = embedder(["a dog"])
if os.fork() == 0:
    signal.alarm(30)
    same = embedder(["a dog"]) == before
    del embedder
    gc.collect()
    os._exit(0 if same else 1)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_can_use_and_free_its_parents_model(minilm):
    done = subprocess.run([sys.executable, "-c", FORKS], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "0"


def test_a_models_own_files_give_its_pooling_and_prefixes(minilm, tmp_path):
    from huggingface_hub import hf_hub_download

    for name in ("tokenizer.json", "onnx/model_quantized.onnx"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", name))
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    prompts = {"prompts": {"query": "ask: ", "document": "tell: "}}
    (tmp_path / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    own, by_hand = LocalEmbedder(tmp_path, file=name), LocalEmbedder(pooling="cls")
    assert own(["a dog"]) == by_hand(["tell: a dog"]) != minilm(["tell: a dog"])
    assert own.embed_queries(["a dog"]) == by_hand(["ask: a dog"])


def loaded(name):
    pytest.importorskip("safetensors")
    embedder = LocalEmbedder(name)
    try:
        embedder.load()
    except NotFoundError as error:
        pytest.skip(str(error))
    return embedder


@pytest.mark.slow
def test_a_model_without_an_onnx_file_gives_the_same_vectors(minilm, tmp_path):
    unquantised = LocalEmbedder(file="onnx/model.onnx")
    loaded("sentence-transformers/all-MiniLM-L6-v2")
    from huggingface_hub import hf_hub_download

    for name in ("tokenizer.json", "config.json", "model.safetensors"):
        (tmp_path / name).symlink_to(
            hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", name)
        )
    for ours, onnx in zip(LocalEmbedder(tmp_path)(NOTES), unquantised(NOTES), strict=True):
        assert ours == pytest.approx(onnx, abs=2e-3)


@pytest.mark.slow
def test_a_multilingual_model_finds_a_note_in_another_language(open_ws):
    embedder = loaded("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    memory = furnished(open_ws(embedder=embedder))
    assert memory.context("锅炉是什么时候保养的？").recalled[0].text == NOTES[1]


def test_an_async_embedder_and_reranker_work_and_run_on_the_hosts_loop(open_ws):
    loops = []

    async def embed(texts):
        loops.append(asyncio.get_running_loop())
        return Letters()(texts)

    async def rerank(query, texts):
        return [text.count("Rent") for text in texts]

    memory = furnished(open_ws(embedder=embed, reranker=rerank))
    hits = memory.recall.search("tsrif eht no eud")
    assert (hits[0].text, hits.notices) == (NOTES[2], ())

    async def turn():
        await memory.aturn("peanuts")
        return asyncio.get_running_loop()

    assert asyncio.run(turn()) is loops[-1]


def test_a_missing_model_is_named(tmp_path):
    pytest.importorskip("onnxruntime")
    with pytest.raises(NotFoundError, match="tokenizer.json"):
        LocalEmbedder(tmp_path).load()


def test_vectors_are_kept_by_content_and_model(folder):
    memory = furnished(folder)

    def embedded(name="letters"):
        embedder = Letters(name)
        with Workspace(folder.path, embedder=embedder) as ws:
            assert ws.agent("support").recall.search("peanuts")[0].text == NOTES[0]
        return len(embedder.seen) - 1

    assert (embedded(), embedded(), embedded("other")) == (3, 0, 3)
    memory.remember("One more", topic="t0")
    assert embedded() == 1
    forget_spaces(folder._store, [home_of("support")])
    assert not list(folder.path.rglob("*.db")) and embedded() == 4


def scattered(texts):
    """No two texts are equally close to a query."""
    sources = (random.Random(zlib.crc32(text.encode())) for text in texts)
    return [[source.gauss() for _ in range(8)] for source in sources]


def by_meaning(ws):
    hits = ws.agent("support").recall.search("zebra", limit=50)
    assert not hits.notices
    return {hit.text: hit.score for hit in hits}


@pytest.mark.parametrize("seed", range(3))
def test_vectors_that_follow_each_change_rank_as_fresh_ones_do(folder, seed):
    chance, home = random.Random(seed), folder.path / HOME
    with Workspace(folder.path, embedder=scattered) as ws:
        memory = ws.agent("support")
        memory.files.write("memory/t0.md", "".join(f"- item {n}\n" for n in range(70)))
        for step in range(25):
            name, action = f"t{chance.randrange(2)}", chance.randrange(6)
            files = sorted([*home.glob("memory/*.md"), *home.glob("conversations/*.jsonl")])
            if action < 3 or not files:
                memory.conversation(name).add(f"item {step} was said")
            elif action == 3:
                memory.remember(f"item {step} was noted", topic=name)
            elif action == 4:
                path = chance.choice(files)
                path.write_bytes(path.read_bytes().replace(b"item", b"thing", 1))
            else:
                chance.choice(files).unlink()
            if chance.random() < 0.3:  # another connection brings the index up to date
                folder.agent("support").recall.search("item")
            followed = by_meaning(ws)
            with Workspace(folder.path, embedder=scattered) as fresh:
                assert followed == pytest.approx(by_meaning(fresh), abs=1e-3)


def test_a_transcript_that_comes_back_changed_under_its_old_id_is_embedded_anew(folder):
    embedder = Letters()
    with Workspace(folder.path, embedder=embedder) as ws:
        furnished(ws).conversation("a").add("I live in Leeds")
        by_meaning(ws)
        (path,) = (folder.path / HOME).glob("conversations/*.jsonl")
        data = path.read_bytes()
        path.unlink()
        with Workspace(folder.path) as other:
            by_meaning(other)
        path.write_bytes(data.replace(b"Leeds", b"York"))
        with Workspace(folder.path) as other:
            by_meaning(other)
        by_meaning(ws)
    assert embedder.seen[-1].endswith("I live in York")


def test_a_new_message_is_the_only_unit_that_the_vectors_take_in(open_ws, monkeypatch):
    ws = open_ws(embedder=Letters())
    talk = furnished(ws).conversation("a")
    talk.extend(Message(f"item {n}") for n in range(30))
    by_meaning(ws)
    taken, marks = [], Index.marks
    monkeypatch.setattr(Index, "marks", lambda *given: taken.extend(marks(*given)) or marks(*given))
    talk.add("one more")
    by_meaning(ws)
    assert len(taken) == 1


def test_the_embedder_sees_only_what_the_caller_may_read(open_ws):
    embedder = Letters()
    ws = open_ws(embedder=embedder, settings={"public_notes": True})
    furnished(ws).conversation("a").add("a secret")
    ws.agent("support", person="ann").recall.search("peanuts")
    assert len(embedder.seen) == 4 and "secret" not in " ".join(embedder.seen)


def test_R16_a_search_embeds_only_the_newest_and_maintain_the_rest(open_ws, clock):
    embedder = Letters()
    ws = open_ws(embedder=embedder, settings={"backup": False})
    memory = ws.agent("support")
    memory.files.write("memory/old.md", "".join(f"- note {n}\n" for n in range(400)))
    clock.advance(days=1)
    memory.conversation("a").extend(Message(f"said {n}") for n in range(400))
    hits = memory.recall.search("kiln")
    assert len(embedder.seen) == 257 and embedder.seen[1].endswith("said 399")
    assert "544 older" in hits.notices[0] and "maintain()" in hits.notices[0]
    omitted = memory.context("Where is the kiln?").omitted
    assert [(one.reason, one.count) for one in omitted if "embed" in one.detail] == [
        ("over limit", 288)
    ]
    assert ws.maintain().ok
    embedder.seen.clear()
    assert not memory.recall.search("kiln").notices and embedder.seen == ["kiln"]


def test_maintain_reports_an_embedder_that_fails(open_ws):
    ws = open_ws(embedder=broken, settings={"backup": False})
    furnished(ws)
    (failure,) = ws.maintain().failures
    assert failure.task == "embed" and "no connection" in failure.message


@pytest.mark.slow
def test_minilm_brings_a_standing_wish_to_a_request_that_does_not_name_it(open_ws, minilm):
    memory = furnished(open_ws(embedder=minilm))
    memory.conversation("a").add("I avoid hotels on noisy streets")
    recalled = texts(memory.context("Find me somewhere to stay in Rome").recalled)
    assert recalled[0] == "I avoid hotels on noisy streets"


def test_S19_a_hub_that_cannot_be_reached_is_not_taken_for_a_missing_file(minilm, tmp_path):
    from huggingface_hub import hf_hub_download

    # This cache has the model and its tokenizer, and knows nothing of its other files.
    model, commit = tmp_path / "models--some--model", "0" * 40
    (model / "snapshots" / commit / "onnx").mkdir(parents=True)
    (model / "refs").mkdir()
    (model / "refs/main").write_text(commit)
    for name, own in [("tokenizer.json",) * 2, ("onnx/model.onnx", "onnx/model_quantized.onnx")]:
        source = hf_hub_download("Xenova/all-MiniLM-L6-v2", own)
        (model / "snapshots" / commit / name).symlink_to(source)
    script = "from mindfile.semantic import LocalEmbedder; LocalEmbedder('some/model').load()"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", script], env=offline, capture_output=True, text=True
    )
    assert "NotFoundError" in done.stderr and "the hub cannot be reached" in done.stderr


def broken(*_):
    raise RuntimeError("no connection")


@pytest.mark.parametrize(
    "embedder",
    [
        broken,
        lambda texts: None,
        lambda texts: [[1.0]],
        lambda texts: [[float("nan")]] * len(texts),
        lambda texts: [[1.0] * len(texts)] * len(texts),
    ],
)
def test_recall_goes_on_without_a_failing_embedder_and_says_so(open_ws, embedder):
    memory = open_ws(embedder=embedder).agent("support")
    memory.files.write("memory/all.md", "\n\n".join(NOTES))
    hits = memory.recall.search("peanuts")
    assert texts(hits) == [NOTES[0]] and "The embedder failed" in hits.notices[0]
    assert texts(memory.context("peanuts").recalled) == [NOTES[0]]


def test_a_reranker_reorders_searches_and_turns(open_ws):
    plain = open_ws().agent("support")
    plain.remember("kiln", topic="a")
    plain.remember("the kiln needs a new shelf", topic="b")
    assert texts(plain.recall.search("kiln", limit=1)) == ["kiln"]
    memory = open_ws(reranker=lambda query, texts: map(len, texts)).agent("support")
    assert texts(memory.recall.search("kiln", limit=1)) == ["the kiln needs a new shelf"]
    assert memory.context("kiln").recalled[0].text == "the kiln needs a new shelf"
    hits = open_ws(reranker=broken).agent("support").recall.search("kiln", limit=1)
    assert texts(hits) == ["kiln"] and "no connection" in hits.notices[0]


def test_search_by_meaning_goes_on_after_a_damaged_index_is_rebuilt(tmp_path, monkeypatch):
    def embedder(texts):
        return [[1, 0] if "peanuts" in text or "snack" in text else [0, 1] for text in texts]

    monkeypatch.setattr("mindfile.storage._folder.disk.SETTLE_NS", -1)  # Every file has a stamp.
    with Workspace(tmp_path, embedder=embedder) as ws:
        assert texts(furnished(ws).recall.search("snack"))[:1] == NOTES[:1]
    (path,) = tmp_path.glob(".mindfile/cache/recall/*/all.*.db")
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE units SET hash = 'junk' WHERE said LIKE '%boiler%'")
    with Workspace(tmp_path, embedder=embedder) as ws:
        assert texts(ws.agent("support").recall.search("snack"))[:1] == NOTES[:1]
