"""One module for each framework, behind its own extra and built on the public API alone."""
