"""The field v and its Jacobian J, computed without disturbing the caller's modules."""
