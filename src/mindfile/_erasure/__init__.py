"""Removal for good: purging a text, a file or a conversation, and erasing a person or an agent.

Each kind of removal is an `ErasureRule`, which says what must go. One `Sweep` applies any rule to
all that a space holds, and `carry_out` commits what the sweeps have found.

    purge, purge_file, erase, old_messages   the four rules, each with the call that uses it
    run                                      `ErasureRule`, `carry_out` and the result
    sweep, moves                             applying a rule to files, history and hashes
    holdings                                 listing all that a space holds
    text_finder, redact                      finding a text in any spelling, and striking it
    export                                   a copy of all that is kept about a person
"""
