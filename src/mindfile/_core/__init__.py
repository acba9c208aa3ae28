"""The one way in and out: access, history, labels and the write path."""
