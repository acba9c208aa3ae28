"""The tools that an agent calls, free of any framework."""
