"""The one way to write a result: claim its place, do the work, then write it whole."""
