"""The order of training, read from the names of files."""
