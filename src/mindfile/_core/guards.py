"""The built-in hooks. They run after the host's, so that no rewrite gets past them."""

from __future__ import annotations

from .._errors import Refused
from .._text.secrets import find_secrets, mask_secrets
from .changes import ProposedChange


class SecretGuard:
    """Keeps keys and tokens out of what an agent writes, and out of recorded messages."""

    def before_change(self, proposed: ProposedChange) -> ProposedChange:
        refuse_secrets(proposed.reason)
        for file in proposed.files:
            refuse_secrets(file.added, already_in=file.before or "")
            if file.before is None:
                refuse_secrets(file.path)
        return proposed

    def before_message(self, text: str) -> str:
        return mask_secrets(text)


def refuse_secrets(text: str, already_in: str = "") -> None:
    for secret in find_secrets(text):
        if secret.text not in already_in:
            raise Refused(
                f"Not saved: the text holds what looks like a secret ({secret.kind}). "
                "Say where the secret is kept instead."
            )
