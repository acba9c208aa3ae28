"""A folder workspace as a git repository: a commit for each change, and sync with a remote."""
