"""`diagnose`: every analysis at one checkpoint, and what they say together."""
