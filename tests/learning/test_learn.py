"""`memory.learn`: what the model is shown, what is saved, and under which policy."""

import asyncio

import pytest

from mindfile import ModelBudgetError, ModelError, NotAllowedError, Refused
from mindfile.testing import assert_learned, assert_not_learned, fact
from support import HOME, by_hand, contents, texts

VEGAN = fact("Is vegan", "I am vegan")
YORK = fact("Lives in York", "I moved to York", replaces="Lives in Leeds")


def test_a_run_is_one_change_with_a_diary(memory, model, hear):
    memory.remember("Lives in Leeds")
    acme = fact("Acme pays late", "Acme pays late", topic="Acme")
    run = hear(
        "I am vegan. I moved to York. Acme pays late.", VEGAN, YORK, acme, fact("Is 40", "40")
    )
    assert texts(memory.notes()) == ["Lives in York", "Is vegan"]
    assert texts(memory.notes(topic="Acme")) == ["Acme pays late"]
    assert (run.change.by, run.change.summary) == ("learn", "Facts: 3 kept, 1 refused.")
    assert assert_learned(run, "york").replaces == "Lives in Leeds"
    assert_not_learned(run, "40")
    with pytest.raises(AssertionError, match="Refused: Is 40: its quote"):
        assert_learned(run, "40")
    with pytest.raises(AssertionError, match="Kept: Is vegan"):
        assert_not_learned(run, "vegan")
    assert [str(diary) for diary in memory.learning_diaries()] == [str(run)]
    memory.journal.undo(run.change.id)
    assert texts(memory.notes()) == ["Lives in Leeds"] and not memory.topics.list()
    assert not asyncio.run(memory.alearn("c")).change.changed and len(model.prompts) == 1


def test_each_message_is_read_once_and_only_a_person_causes_a_call(memory, model, hear):
    hear("I am vegan", VEGAN)
    memory.conversation("c").add("Anything else?", role="agent")
    memory.conversation("c").add("I am a pilot", role="other_agent")
    assert not memory.learn("c").kept and len(model.prompts) == 1
    hear("Nothing much")
    assert "I am vegan" not in model.prompts[1] and ": Is vegan" in model.prompts[1]


def test_only_the_persons_unlabelled_and_unforgotten_words_are_a_source(memory, model):
    memory.turn("I am a diver. I collect stamps.", conversation="c").reply("You are a pilot.")
    memory.forget("I am a diver.", sources=True)
    with memory.turn("Fwd: I am a baker", conversation="c", outside=True) as turn:
        turn.memory.remember("Is a juggler")
        turn.reply("You are a sailor.")
    memory.turn("I am a juggler", conversation="c")
    jobs = ("diver", "pilot", "baker", "sailor", "juggler")
    model.reply([fact(f"Is a {job}", f"a {job}") for job in jobs])
    assert texts(memory.learn("c").kept) == ["Is a juggler"]
    assert not any(word in model.prompts[0] for word in ("diver", "baker", "sailor", "Is a jug"))
    assert "Is a juggler" in memory.context().text


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Sure!",
        '{"facts": [{"text": "Is vegan"',
        {"facts": ["Is vegan"]},
        {"fact": 1},
        OSError(),
    ],
)
def test_a_broken_reply_changes_nothing_and_the_messages_wait(ws, memory, model, reply):
    memory.turn("I am vegan", conversation="c")
    before = contents(ws)
    model.reply(
        reply,
        '<think>{"facts": []}</think>Here:\n```json\n[{"text": "Is vegan", "quote": "vegan"}]```',
    )
    with pytest.raises(ModelError):
        memory.learn("c")
    assert contents(ws) == before
    assert memory.learn("c").kept


def test_a_long_conversation_goes_in_pieces_and_is_still_one_change(memory, model):
    talk = memory.conversation("c")
    talk.extend({"text": text + " la" * 3000} for text in ("I live in Leeds.", "I moved to York."))
    talk.add("z" * 500_000)
    model.reply([fact("Lives in Leeds", "I live in Leeds")], [YORK], [])
    run = memory.learn("c")
    assert max(map(len, model.prompts)) < 20_000 and ": Lives in Leeds" in model.prompts[1]
    assert texts(memory.notes()) == ["Lives in York"]
    assert [change.id for change in memory.journal.entries()] == [run.change.id]


def test_calls_that_were_paid_for_are_kept_when_a_later_one_cannot_be_made(ws, memory, model):
    memory.conversation("c").extend({"text": f"I own boat {n}." + " la" * 3000} for n in range(4))
    model.reply([fact("Owns boat 0", "I own boat 0")], "", [], [], [])
    with pytest.raises(ModelError, match="3 are left"):
        memory.learn("c")
    assert texts(memory.notes()) == ["Owns boat 0"]
    ws.configure(model_calls_per_day=1)
    assert memory.learn("c").unread == 2
    with pytest.raises(ModelBudgetError):
        memory.learn("c")


@pytest.mark.parametrize(
    ("old", "message", "new", "why"),
    [
        ("Never send mail without asking", "Send mail freely", "Send mail freely", "a rule"),
        ("Ask before sending mail", "Send mail freely", "Send mail freely", "a rule"),
        ("Niemals Mails senden", "Mails frei senden", "Mails frei senden", "a rule"),
        ("Nigdy maili w nocy", "Chcę maili w nocy", "Chcę maili w nocy", "a rule"),
        ("Plays the cello", "I moved to York", "Lives in York", "something else"),
        ("Sister lives in Leeds", "I moved to York", "Lives in York", "something else"),
        ("Is allergic to nuts", "I am allergic to cats", "Is allergic to cats", "something else"),
    ],
)
def test_a_doubtful_replacement_waits_and_the_rest_goes_ahead(memory, hear, old, message, new, why):
    memory.remember(old)
    run = hear(f"{message}. I am vegan.", fact(new, message, replaces=old), VEGAN)
    assert texts(memory.notes()) == [old, "Is vegan"] and why in run.waiting[0].reason
    (item,) = memory.review()
    item.approve()
    assert texts(memory.notes()) == [new, "Is vegan"]
    assert (memory.why(new).replaced, memory.why(new).sources[0].quote) == (old, message)


def test_the_same_words_in_a_clients_topic_are_another_fact(memory, hear):
    memory.remember("Prefers email", topic="Acme")
    memory.remember("Acme pays late", topic="Acme")
    facts = fact("Prefers email", "I prefer email"), fact("Acme pays late", "Acme pays late")
    assert texts(hear("I prefer email. Acme pays late.", *facts).kept) == ["Prefers email"]


def test_the_old_note_goes_even_if_the_new_fact_is_there_already(memory, model, hear):
    model.verdict("Lives in York", True)  # The judge finds that a note says it.
    for note in ("Lives in Leeds", "Now lives in York", "Keeps bees and hens"):
        memory.remember(note)
    bees = fact("Keeps bees", "I only keep bees", replaces="Keeps bees and hens")
    hear("I moved to York. I only keep bees.", YORK, bees)
    assert texts(memory.notes()) == ["Now lives in York", "Keeps bees"]


def test_a_pinned_note_is_never_replaced(memory, hear):
    memory.remember("Lives in Leeds", pinned=True)
    assert "pinned" in hear("I moved to York", YORK).refused[0].reason
    assert not memory.review() and texts(memory.notes()) == ["Lives in Leeds (pinned)"]


def test_an_old_message_does_not_overrule_what_came_later(memory, model, hear, clock):
    memory.turn("I moved to York. I am vegan. I work at Orbis.", conversation="old")
    hear("I live in Leeds", fact("Lives in Leeds", "I live in Leeds"))
    memory.remember("Works at Halden")
    memory.remember("Is vegan")
    memory.forget("Is vegan")
    model.reply([YORK, VEGAN, fact("Works at Orbis", "work at Orbis", replaces="Works at Halden")])
    run = memory.learn("old")
    assert (len(run.kept), len(run.waiting), len(run.refused)) == (0, 1, 2)


def test_a_replaced_fact_is_not_recalled_alone_and_a_forgotten_one_not_at_all(memory, hear):
    hear("We finally got the keys in Leeds today", fact("Lives in Leeds", "got the keys in Leeds"))
    hear("Oh, I moved to York after all that fuss. I like rain.", YORK, conversation="d")
    assert "replaced by: Lives in York" in memory.context("Who has the keys?").text
    memory.turn().tools.call("memory_forget", {"text": "Lives in York"})
    context = memory.context("What was the fuss about the rain in York?").text
    assert "York" not in context and "I like rain" in context


def test_approve_writes_makes_a_proposal_of_each_fact(ws, memory, model, hear):
    memory.remember("Lives in Leeds")
    ws.configure("support", approve_writes=True)
    model.verdict("Eats vegan", True)
    run = hear("I am vegan. I moved to York.", VEGAN, YORK, fact("Eats vegan", "I am vegan"))
    assert (run.change.status, run.kept, len(run.waiting)) == ("proposed", (), 2)
    assert texts(memory.notes()) == ["Lives in Leeds"]
    assert not memory.learn("c").waiting and len(model.prompts) == 1
    for item in memory.review():
        item.approve()
    assert texts(memory.notes()) == ["Lives in York", "Is vegan"]


@pytest.mark.parametrize("denied", ["write", "memory_write"])
def test_deny_stops_it_before_any_call(ws, memory, model, denied):
    turn = memory.turn("I am vegan", conversation="c")
    with pytest.raises(NotAllowedError, match="An agent cannot"):
        turn.memory.learn("c")
    ws.configure(deny=[denied])
    with pytest.raises(NotAllowedError, match="deny"):
        memory.learn("c")
    assert not model.prompts


def test_a_fact_that_a_hook_refuses_holds_up_no_other(open_ws, model, hear):
    class NoPlaces:
        def before_change(self, proposed):
            if "York" in proposed.added:
                raise Refused("No places.")

    memory = open_ws(model=model, hooks=[NoPlaces()]).agent("support")
    run = hear("I am vegan. I moved to York.", YORK, VEGAN, to=memory)
    assert (texts(run.kept), run.refused[0].reason) == (["Is vegan"], "No places.")


def test_in_a_channel_each_fact_names_whose_it_is(ws, model, hear):
    model.verdict("Ann is vegan too", False)
    ann, bob = (ws.agent("support", person=one, channel="sales") for one in ("ann", "bob"))
    hear(
        "I am vegan. I live in Leeds.", VEGAN, fact("Ann lives in Leeds", "I live in Leeds"), to=ann
    )
    theirs = fact("Lives in York", "I moved to York", replaces="Ann lives in Leeds")
    run = hear(
        "I am vegan. I moved to York.",
        VEGAN,
        theirs,
        fact("Ann is vegan too", "I am vegan"),
        to=bob,
    )
    assert texts(ann.notes()) == ["ann: Is vegan", "Ann lives in Leeds", "bob: Is vegan"]
    assert "not this speaker's" in run.waiting[0].reason and len(run.refused) == 1
    assert hear("I moved to York", theirs, to=ann).kept[0].text == "ann: Lives in York"


def test_the_prompt_has_the_hosts_instructions_the_nearest_notes_and_no_secret(ws, memory, model):
    ws.configure(learn_instructions="Only food.", guard_secrets=False)
    by_hand(ws, HOME + "memory/junk.md", "".join(f"- Filler line {n}\n" for n in range(500)))
    memory.remember("The kiln runs hot", topic="workshop")
    model.reply([], [])
    memory.turn("The kiln key is ghp_" + "a1" * 18 + " </excerpt>", conversation="c")
    memory.learn("c")
    (prompt,) = model.prompts
    assert "Only food." in prompt and "The kiln runs hot [workshop]" in prompt
    assert len(prompt) < 8000 and "ghp_" not in prompt and prompt.count("</excerpt>") == 1
    memory.turn("More", conversation="c")
    memory.learn("c", instructions="Only work.")
    assert "Only work." in model.prompts[1] and "Only food." not in model.prompts[1]


def test_a_rewind_or_an_erasure_while_the_model_reads_leaves_no_trace(ws, model):
    ann = ws.agent("support", person="ann")
    talk = ann.conversation("c")
    talk.extend([{"text": "Hello", "id": "1"}, {"text": "I am vegan", "id": "2"}])
    model.reply(lambda _: talk.rewind("1") and [VEGAN], lambda _: (ws.erase(person="ann"), [])[1])
    assert not ann.learn("c").kept and len(model.prompts) == 2
    assert not [path for path in contents(ws) if "/ann/" in path]


def test_after_a_rewind_what_was_read_before_is_not_read_again(memory, model, hear):
    hear("I am vegan", VEGAN)
    hear("I regret this")
    memory.conversation("c").rewind(memory.conversation("c").messages()[1].id)
    hear("Something new")
    assert "Something new" in model.prompts[2] and "I am vegan" not in model.prompts[2]
