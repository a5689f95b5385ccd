"""Real databases on loopback."""
