"""Players, losses and a fixed sample: the object that everything else consumes."""
