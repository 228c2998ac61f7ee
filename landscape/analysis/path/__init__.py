"""The path-angle: the field's norm, and its angle to the line, between two checkpoints."""
