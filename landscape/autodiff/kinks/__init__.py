"""The curvature of units that cross their kinks, which autograd leaves out of the Jacobian."""
