"""Import: `source` lists and reads, `formats` says what each file is, `merging` writes."""

from .running import Request, run

__all__ = ["Request", "run"]
