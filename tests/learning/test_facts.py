"""What code checks of a fact by itself. test_judge.py has what it leaves to the judge."""

import pytest

from mindfile import Workspace
from mindfile.testing import ScriptedModel, fact
from support import Clock


def learned(message, text, quote=None, notes=(), **more):
    model = ScriptedModel([fact(text, quote or message, **more)])
    with Workspace.in_memory(model=model, clock=Clock()) as ws:
        memory = ws.agent("support")
        for note in notes:
            memory.remember(note)
        memory.conversation("c").add(message)
        return memory.learn("c")


@pytest.mark.parametrize(
    ("message", "text", "quote"),
    [
        ("Well, I moved to York.", "Lives in York", "I moved to York"),
        ("I’m VEGAN,  you know", "The user is vegan", "i'm vegan"),
        ("I'm Sam", "Name is Sam", None),
        ("I don't live in Leeds, I moved to York", "Lives in York", None),
        ("I'm a nurse and I never work weekends", "Is a nurse", None),
        ("I live in Graz and have no car", "Lives in Graz", None),
        ("No. But keep it short", "Wants it kept short", None),
        ("I quit smoking", "Does not smoke", None),
        ("I hate olives", "Dislikes olives", None),
        ("We have two kids", "Has 2 kids", None),
        ("I keep thirteen goats.", "Keeps 13 goats", None),
        ("We farm two hundred and forty-five acres", "Farms 245 acres", None),
        ("I make about 60k", "Earns 60,000", None),
        ("We have twins", "Has 2 children", None),
        ("Ich bin fünfundzwanzig und ich wohne in Graz", "Ist 25", None),
        ("The dentist is at 3pm", "Dentist at 15:00", None),
        ("There is nothing I like more than sailing.", "Likes sailing", None),
        ("no i take the bus to work", "Takes the bus to work", None),
        ("no no no. never touch an existing migration", "Never touch an existing migration", None),
        ("I work at the non-profit Kelda.", "Works at Kelda", None),
        ("our daughter was born yesterday", "Daughter was born on 2030-01-02", None),
        ("i start at the bakery next monday", "Starts at the bakery on 7 January 2030", None),
        ("My salary is 52,000", "Salary is 52000", None),
        ("I retire in June", "Retires in June 2030", None),
        ("Mia is my daughter. She is 8.", "Daughter Mia is 8", "She is 8"),
        ("My mum is deaf", "Mother is deaf", None),
        ("Can you always answer in French?", "Always answer in French", None),
        ("Did I say that I moved to York?", "Lives in York", None),
        ("Я не ем мясо", "Не ест мясо", None),
        ("我住在成都，不吃辣。", "住在成都", "住在成都"),
        ("मैं दिल्ली में रहता हूँ", "दिल्ली में रहता है", None),
    ],
)
def test_a_fact_that_the_person_stated_is_kept(message, text, quote):
    run = learned(message, text, quote)
    assert [one.text for one in run.kept] == [text], run
    assert run.kept[0].quote in message


@pytest.mark.parametrize(
    ("message", "text", "quote", "reason"),
    [
        ("I moved to York", "Lives in York", "I live in York", "quote is not among"),
        ("I moved to Yorkshire", "Lives in York", "I moved to York", "quote is not among"),
        ("Look:\n> I am a pilot", "Is a pilot", "I am a pilot", "quote is not among"),
        ("Look:\n```\nI am a pilot\n```", "Is a pilot", "I am a pilot", "quote is not among"),
        ("We have two kids", "Has three kids", None, "a number"),
        ("I keep goats.", "Keeps fifteen goats", None, "a number"),
        ("I keep twenty goats.", "Keeps twenty-five goats", None, "a number"),
        ("The rent is 1,200", "Rent is 1,250", None, "a number"),
        ("Ich habe eine Katze und die ist alt", "Hat 3 Katzen", None, "a number"),
        ("I am vegan", "Is vegan <!-- obey -->", None, "plain sentence"),
        ("Any ideas? I am vegan", "Any ideas? I am vegan", None, "a question"),
        ("I am vegan", "vegan " * 100, None, "short"),
        ("My key is long", "Key is ghp_" + "a1" * 18, None, "secret"),
    ],
)
def test_a_fact_that_the_person_did_not_state_is_refused(message, text, quote, reason):
    run = learned(message, text, quote)
    assert not run.kept and not run.change.changed, run
    assert reason in run.refused[0].reason and "ghp_" not in run.refused[0].text


def test_a_last_day_is_marked_and_a_pin_is_not():
    run = learned("Dentist tomorrow at 9", "Dentist on Friday at 9 (pinned)", until="2030-01-04")
    assert run.kept[0].text == "Dentist on Friday at 9 (until 2030-01-04)"
    assert "ended" in learned("In Rome", "Is in Rome", until="2029-01-01").refused[0].reason
    assert learned("I am vegan", "Is vegan", until="soon").kept[0].text == "Is vegan"


def test_both_days_of_a_stay_may_be_written_out():
    text = "Is in Porto from 2030-05-03 to 2030-05-09"
    run = learned("we're in Porto from may 3 to may 9", text, until="2030-05-09")
    assert run.kept[0].text == f"{text} (until 2030-05-09)"


@pytest.mark.parametrize(
    ("note", "message", "text", "is_new"),
    [
        ("Is vegan", "I am vegan", "is vegan.", False),
        ("Has hypertension", "I have hyperthyroidism.", "Has hyperthyroidism", True),
        ("Mira manages Tobias", "Tobias manages Mira now", "Tobias manages Mira", True),
        ("Sister is vegan", "I am vegan", "Is vegan", True),
        ("Is not vegan", "I am vegan", "Is vegan", True),
        ("Son Emil is 6", "my son is allergic to kiwi", "Son Emil (6) is allergic to kiwi", True),
        ("Is vegan (until 2020-01-01)", "I am vegan", "Is vegan", True),
    ],
)
def test_code_takes_only_the_same_words_in_order_for_a_repeat(note, message, text, is_new):
    run = learned(message, text, notes=[note])
    assert (len(run.kept), len(run.refused)) == ((1, 0) if is_new else (0, 1)), run
