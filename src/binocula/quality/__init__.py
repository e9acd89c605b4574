"""What can be told of an image before any prediction: unfamiliar, repeated, which eye."""
