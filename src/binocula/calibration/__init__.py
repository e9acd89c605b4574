"""From networks' outputs to a joint distribution, and the figures read off it."""
