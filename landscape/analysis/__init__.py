"""Questions put to a game's field, answered with result records."""
