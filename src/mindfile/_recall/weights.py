"""Every number that ranking depends on."""

from __future__ import annotations


class Weights:
    # What a term counts for, beside one of the query's own.
    synonym = 0.5
    member = 0.4
    #: One that starts like a term of the query: "photograph" for "photographer".
    kin = 0.4
    #: In a message, a speaker's name is mostly a greeting, and a date is not the message's own.
    speaker_name = 0.1
    date_word = 0.2

    # What an occurrence counts for, beside one in a statement.
    in_question = 0.3
    in_heading = 0.7
    #: In a long text, one that is far from the best passage.
    far = 0.25
    #: For the messages around a statement, by their distance from it.
    around = ((-2, 0.25), (-1, 0.25), (1, 0.25), (2, 0.25))
    #: For the messages of the reply to a question.
    in_reply = (1.0, 0.7, 0.5)

    # BM25.
    saturation = 0.8
    length = 0.4

    # Added to the match, of which the best is 1.
    file = 0.2
    in_period = 0.2
    meaning = 0.75
    meaning_around = ((-2, 0.15), (-1, 0.3), (1, 0.15), (2, 0.15))

    # Factors.
    period = 2.0
    week_after = 0.5
    other_speaker = 0.67
    note = 1.2
    #: For a time word where the query asks when, and a number or name where it asks for one.
    wanted_time = 1.5
    wanted_detail = 1.2


WEIGHTS = Weights()
