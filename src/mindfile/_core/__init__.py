"""The kernel: the one way in which every feature reads and writes a workspace.

Start with `scope.py`. docs/architecture.md gives an order in which to read the other files.
"""
