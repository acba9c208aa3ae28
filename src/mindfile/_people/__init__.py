"""What the people of a workspace see and decide.

members       who belongs to the workspace and to each channel
proposals     accepting and rejecting each kind of proposal
review        the one queue of proposals and notes from outside
suggestions   `ABOUT.md`, and what an agent may only suggest
audit_log     reading who did what
"""
