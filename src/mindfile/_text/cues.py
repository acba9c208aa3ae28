"""Words that give away what kind of note a text is, such as a rule, in many languages."""

from __future__ import annotations

import re

from .normal_forms import normalized
from .patterns import pattern


def cue_pattern(words: str, starts: str = "", anywhere: str = "") -> re.Pattern[str]:
    """Whole words, starts of words, and letters in any place. Search `cue_form` of a text with it.

    Each argument lists regular expressions with spaces between them, so `_` stands for a space.
    """
    # One test for a word's start serves all the words, which is many times faster than one each.
    at_word_start = [rf"(?:{'|'.join(words.split())})\b", *starts.split()]
    forms = [rf"\b(?:{'|'.join(at_word_start)})", *anywhere.split()]
    return pattern("|".join(forms).replace("_", " "))


def cue_form(text: str) -> str:
    """In lower case, with plain apostrophes, and without marks of emphasis at either end."""
    return normalized("NFC", text).replace("’", "'").lower().strip("*_ ")


_RULE_WORDS = (
    "never always must mustn't ^do_not ^don't ^avoid ^only ^ask forbidden rules? "
    "without_(?:asking|approval|permission) nie niemals immer verboten regeln? jamais toujours "
    "interdit règles? nunca siempre prohibido reglas? sempre regras? regole nooit altijd aldrig "
    "aldri alltid altid nigdy zawsze nikdy vždy koskaan mindig asla daima jangan selalu никогда "
    "всегда нельзя обязательно правил[оа] ніколи завжди ποτέ πάντα أبدا دائما ممنوع לעולם תמיד "
    "אסור कभी"
)
_RULE_LETTERS = (
    "不要 不得 禁止 永远 务必 必须 绝不 总是 切勿 必ず 絶対 決して 절대 항상 반드시 हमेशा ห้าม"
)
#: For where a false alarm is costly, as when it keeps a person's correction waiting.
RULE = cue_pattern(_RULE_WORDS, anywhere=_RULE_LETTERS)
#: For where a missed rule is. It adds words that plain facts have too: "mai" is also a month.
POSSIBLE_RULE = cue_pattern(
    f"{_RULE_WORDS} ^no should shouldn't important muss darf wichtig doit ^ne debe deve mai moet "
    "aina soha ^не",
    anywhere=f"{_RULE_LETTERS} ないで ないこと",
)
