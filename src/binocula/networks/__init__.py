"""Backbones, per-view adapters, and the network that joins them to a head."""
