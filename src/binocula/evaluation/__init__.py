"""Held-out predictions, their metrics, and tests between methods."""
