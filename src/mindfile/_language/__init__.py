"""Reading natural language: words, sentences, numbers and dates.

Recall, forgetting, learning and tidy all read text through this package, so they agree on what a
word or a sentence is. For example, "Łódź" and "lodz" are one word to all four, and "hypertension"
and "hyperthyroidism" are two.

    vocabulary   the word lists, from one file for each language in `data/`
    words        cutting text into words, folding them, and stemming them with Snowball
    detection    which language a text is in, and so which of its words carry its content
    spelling     other ways to write a word: typos, Hebrew prefixes, and another alphabet
    sentences    cutting text into sentences
    numbers      the numbers in a text, whether they are figures or are spelled out
    dates        the days and periods that a text names
    likeness     how far two texts have the same words, and cues that a note is a rule, say

Nothing here knows what a sentence means. Matching words can find candidates and rank them. Whether
a message really states a fact is a question for the judge: see `_core/judge.py`.
"""
