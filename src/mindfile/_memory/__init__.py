"""What an audience's own space holds: the briefing, topics, daily logs and conversations."""
