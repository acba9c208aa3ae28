"""Files by path: reading, writing, listing and searching."""
