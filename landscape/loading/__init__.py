"""From files as people save them to checkpoints of a game."""
