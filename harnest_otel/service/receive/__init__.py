"""The receive role, which stores what senders post."""
