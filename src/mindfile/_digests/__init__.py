"""Digests: the host's model sums up a conversation, a piece at a time."""
