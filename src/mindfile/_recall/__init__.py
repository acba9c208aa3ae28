"""Recall: ranked search over notes and messages, for a caller, for a tool, and before each turn.

`recall.py` is the way in. A search then passes through three groups of files.

Index: what is known about the files, kept in SQLite. It is only a hint, and may be deleted.

    units            the terms and the place of each note or message
    index            the tables of one index, and their queries
    indexer          bringing an index up to date with the files
    indexes          which indexes a caller searches, and mending them after a purge
    databases        opening, sharing and replacing the SQLite files

Rank: which units answer the query.

    request          the caller's arguments, and what the text asks for
    interpretation   the same in the light of the store: typos, word forms and follow-ups
    ranking          the scores, and which units are good enough to give to a model
    meaning          the host's embedder and reranker

Excerpt: what is shown of them.

    selection        which units become hits, in what order, and in how many bytes
    excerpts         the hits: reading one from its file, cutting it to fit, and showing it
"""
