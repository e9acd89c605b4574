"""Ridge regression on frozen features, in closed form."""
