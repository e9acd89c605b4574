"""Ways to turn training data into networks, and the recipes that list them."""
