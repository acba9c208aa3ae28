"""Removal for good: purging a text, a file or a conversation, and erasing a person or an agent."""

from .export import PersonExport, export_person
from .files import purge_conversation, purge_file
from .results import Erasure, Remnant
from .texts import purge_text

__all__ = [
    "Erasure",
    "PersonExport",
    "Remnant",
    "export_person",
    "purge_conversation",
    "purge_file",
    "purge_text",
]
