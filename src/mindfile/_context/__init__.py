"""What an agent is told before each turn."""
