"""Pages for a workspace or a channel, with links between them."""
