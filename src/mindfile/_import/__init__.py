"""Bringing in another tool's memory, or using it where it is. Start reading at `importer`.

Notes pass through `source`, `formats`, `dialects` and `merger`. Conversations are read
by `chatgpt`, `claude_code` or `gateway` into the form of `chats`, and stored by `transcripts`.
"""
