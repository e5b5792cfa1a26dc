"""pocketbench."""
