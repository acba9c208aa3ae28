"""Changing settings through the library, which leaves `mindfile.toml` to its owner."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ..storage import Put
from .config import ACCEPTED_FILE, decode_accepted
from .draft import Draft
from .layout import ROOT
from .settings import checked_layer


def configure(draft: Draft, agent: str | None, values: Mapping[str, Any]) -> None:
    """Store accepted settings. A value of None drops the accepted one."""
    old = draft.view.read(ACCEPTED_FILE)
    stored = decode_accepted(old)
    table = stored if agent is None else stored.setdefault("agents", {}).setdefault(agent, {})
    for key, value in values.items():
        if value is None and key in table:
            del table[key]
        elif value is not None or key not in dir(draft.settings):  # an unknown key is an error
            table[key] = value
    checked_layer(stored, "the new settings")
    data = json.dumps(stored, ensure_ascii=False, indent=1, default=dict).encode() + b"\n"
    draft.keep(ROOT, Put(ACCEPTED_FILE, data, old))
    draft.audit("write", settings=sorted(values))
