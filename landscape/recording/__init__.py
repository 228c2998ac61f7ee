"""Watching a training loop, replaying it as a game, and the file that holds it."""
