"""Tidy: a policy proposes operations on notes, and the library checks and applies them."""
