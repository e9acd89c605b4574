"""The local screening page."""
