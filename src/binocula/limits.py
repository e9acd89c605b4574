"""Limits that the copula and the reader share; the reader must not import torch for them."""

MAX_OUTCOMES = 32
