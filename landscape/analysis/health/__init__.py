"""`health`: whether a run works, what has failed if not, and what to change."""
