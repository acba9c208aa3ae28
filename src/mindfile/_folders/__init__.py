"""For agents that work in a folder: pulling memory into it, and pushing their edits back."""
