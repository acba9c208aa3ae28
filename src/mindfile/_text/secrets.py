"""Finding keys, tokens and passwords in text.

A secret is known in one of two ways: by its own shape, as a GitHub token is by its prefix, or by
the name that it is given, as in `DB_PASSWORD=...`. A hash or an id has neither, and passes.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from .patterns import pattern

#: What stands for a password where the format of an address is described.
_PLACEHOLDER = (
    r"[$<{*\[]|%[s(]|(?i:(?:(?:your|my|the|some|example|db|database|user)[_-]?){0,2}"
    r"(?:password|passwd|passphrase|pass|pwd|secret)(?:[_-]?here)?|redacted|x+|\.+)@"
)
#: In `http://host:8080?to=ann@example.com`, the host has ended before the `@`.
_PORT = r"""\d{1,5}[?#,;"')\]>|\\]"""
#: In `docker://node:20-alpine@sha256:9f2c41` and `npm://kit:preview@2.1`, no host follows the `@`.
_DIGEST_OR_VERSION = (
    r"(?:sha\d{1,3}|blake\d\w?|md5)[:-][0-9a-f]{6}|v?\d{1,9}(?:\.\d{1,9}){0,2}(?!\.?\w)"
)
_SHAPES = {
    "private key": r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----)[\s\S]){0,8000}+-----END [A-Z ]{0,40}-----|(?:\s+[A-Za-z0-9+/=]{16,})*)",
    "API key": r"sk-(?=[a-z_-]{0,200}[A-Z0-9])(?:(?:ant|proj|svcacct|admin|or)-[\w-]{20,}"
    r"|[A-Za-z0-9]{20,}[\w-]*)|gsk_[A-Za-z0-9]{40,}|xai-[A-Za-z0-9]{40,}",
    "AWS access key": r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "AWS secret key": r"(?i:aws_secret_access_key)[\"' ]{0,3}[:=][\"' ]{0,3}[\w/+]{40}",
    "GitHub token": r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{22,}",
    "GitLab token": r"glpat-[\w-]{20,}",
    "Slack token": r"(?:xox[abeprs]|xapp)-\d[A-Za-z0-9-]{9,}",
    "Slack webhook": r"hooks\.slack\.com/services/T\w+/B\w+/\w{20,}",
    "Telegram bot token": r"(?:bot)?\d{8,12}:(?=[\w-]{0,34}[A-Z])(?=[\w-]{0,34}[a-z])"
    r"(?:AA[\w-]{30,40}|[\w-]{35})(?![\w-])",
    "Discord bot token": r"[MNO][A-Za-z0-9]{23,27}\.[\w-]{6}\.[\w-]{27,40}(?![\w-])",
    "Discord webhook": r"discord(?:app)?\.com/api/webhooks/\d{17,20}/[\w-]{60,}",
    "Azure storage key": r"AccountKey=[A-Za-z0-9+/]{86}==",
    "service token": r"shp(?:at|ca|pa|ss)_[0-9a-f]{32}|do[opr]_v1_[0-9a-f]{64}|dapi[0-9a-f]{32}"
    r"|(?:ntn_|lin_api_|pplx-|r8_)[A-Za-z0-9]{37,}|(?:dckr_pat_|ATATT3|hvs\.CAES)[\w=-]{27,}",
    "Stripe key": r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9]{24,}",
    "Google key": r"AIza[\w-]{35}|ya29\.[\w-]{30,}|GOCSPX-[\w-]{24,}",
    "Hugging Face token": r"hf_[A-Za-z0-9]{30,}",
    "package registry token": r"npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{40,}",
    "SendGrid key": r"SG\.[\w-]{22}\.[\w-]{43}",
    "age key": r"AGE-SECRET-KEY-1[A-Z0-9]{50,}",
    "JSON web token": r"(?<![_-])eyJ[\w-]{8,2000}+\.eyJ[\w-]{8,}\.[\w-]{8,}",
    "password in a URL": r"""(?<=://)[^\s:/@?#"',]{0,100}:"""
    rf"(?!{_PLACEHOLDER}|{_PORT})[^\s:/@]{{6,200}}(?=@(?!{_DIGEST_OR_VERSION}))",
}
# An escape ends a word too, as in pasted JSON or a URL.
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2}))"
#: Each shape is one group, so the number of the group that matched tells the kind.
_GROUPS = "|".join(f"({shape})" for shape in _SHAPES.values())
_ANY_SHAPE = pattern(rf"{_WORD_START}(?:{_GROUPS})", re.ASCII)

#: The end of a name that is given to a secret, what assigns to it, and the value. The name may be
#: in quotes or in bold, as in JSON and Markdown.
_ASSIGNMENT = r"""
    (?: (?P<password> (?i: pass(?:word|wd|phrase) | [_.-]pwd ) | _PASS | \bPwd )
      | (?P<secret> (?i: secret | (?:api|access|secret|private|auth|encryption)[_\ -]?key ) )
      | (?P<token> (?i: token ) | (?<!PUBLIC)_KEY )
      | (?P<authorization> (?i: authorization ) ) )
    [\\"'`*\]]{0,3} (?P<sign> [ \t]{0,8} (?: := | => | = | : ) (?:\*\*)? [ \t]{0,8} )
    (?: \\? (?P<quote> ["'`] ) )?
    (?(authorization) (?i: bearer | basic | token | bot | apikey ) [ \t]{1,8} )
    (?P<value> (?(quote) (?: (?! \\?(?P=quote) ) [^\n] ){6,4000}+
                       | (?: (?! \\[nrt] | [;&][\w\ ]{1,30}= | \]\( ) [^\s"'`] ){6,4000}+ ) )
"""
#: Every name that `_ASSIGNMENT` knows holds one of these.
_NAME_PARTS = ("pass", "pwd", "secret", "key", "token", "author")
#: A value that only stands for a secret, or says where one is kept.
_STAND_IN = r"""
    [<{\[(=] | \*\*\* | %[s(] | .* (?: \.\.\. | … | xxxx | XXXX )       # a gap to fill in
    | \$ (?: [{(] | [A-Z_][A-Z\d_]*\b | [a-z_]+\b ) | %\w+%$            # a variable
    | (?: ~ | \.\.? )/ | /[A-Za-z][a-z]+/ | \w+://                      # a path, or an address
    | [A-Za-z_][\w.]* (?: \( (?: [^)]* | .*\) ) | \[ (?: .*\] )? ) $    # a call, or a look-up
    | [A-Za-z_]+ (?: \.[A-Za-z_]+ )+ $ | [A-Z]+ (?: _[A-Z]+ )+ $        # an attribute, a constant
    | \d{4}-\d\d-\d\d                                                   # a date
    | (?i: (?: your | my | the | some | example | insert | replace ) [_\ -] [a-z_\ -]+ $
         | (?: 1?password | secret | change[_-]?me | redacted | required | string ) $ )
"""
#: Many things that are called a token or a key are none, such as a word of a parser.
_SHORTEST_TOKEN = 16


class Secret(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def find_secrets(text: str) -> list[Secret]:
    """Return the secrets in order. Of two that overlap, the one that starts first covers both."""
    kinds = list(_SHAPES)
    shaped = [
        Secret(kinds[(m.lastindex or 1) - 1], m[0], m.start()) for m in _ANY_SHAPE.finditer(text)
    ]
    # Most texts have none of these words, and looking for them is far quicker than the pattern.
    lower = text.casefold()
    has_name = any(part in lower for part in _NAME_PARTS)
    assignments = re.finditer(_ASSIGNMENT, text, re.VERBOSE) if has_name else ()
    named = filter(None, map(_named_secret, assignments))
    found: list[Secret] = []
    for secret in sorted([*shaped, *named], key=lambda secret: secret.start):
        if not found or secret.start >= found[-1].end:
            found.append(secret)
        elif secret.end > found[-1].end:
            found[-1] = found[-1]._replace(text=text[found[-1].start : secret.end])
    return found


def mask_secrets(text: str) -> str:
    pieces, at = [], 0
    for secret in find_secrets(text):
        pieces += [text[at : secret.start], f"[{secret.kind} removed]"]
        at = secret.end
    return "".join(pieces) + text[at:]


def _named_secret(match: re.Match[str]) -> Secret | None:
    """Return the value of an assignment such as `api_key: 4f9a...`, unless it is no secret."""
    value = match["value"] if match["quote"] else match["value"].rstrip(".,;:")
    if not match["quote"] and "(" not in value:
        value = value.rstrip(")}")
    if any(re.match(_STAND_IN, form, re.VERBOSE) for form in (value, match["value"])):
        return None
    # Ordinary words may follow such a name in a sentence: "Her secret: patience."
    is_random = " " not in value and re.search(
        r"[0-9!#$%&*+=@^]|[a-z][A-Z].*[a-z][A-Z]", value, re.ASCII
    )
    is_variable = match[0].partition("=")[0].isupper() and match["sign"] == "="
    is_setting = is_variable or match["authorization"] or (match["password"] and match["quote"])
    is_long = len(value) >= _SHORTEST_TOKEN
    is_secret = (is_random and is_long) if match["token"] else (is_random or is_setting)
    kind = "password" if match["password"] else "key or token"
    return Secret(kind, value, match.start("value")) if is_secret else None
