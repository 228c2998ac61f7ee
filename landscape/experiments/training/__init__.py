"""The trainer behind `landscape train`."""
