"""Seeing changes, and taking them back."""
