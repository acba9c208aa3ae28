"""Members, a person's own handle, proposals and the audit log."""
