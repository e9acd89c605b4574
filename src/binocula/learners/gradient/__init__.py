"""Training by gradient steps: the loop, its losses and its schedule."""
