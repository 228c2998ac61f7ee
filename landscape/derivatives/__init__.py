"""The field and its Jacobian, and the rules that keep autograd right and fast while it computes them."""
