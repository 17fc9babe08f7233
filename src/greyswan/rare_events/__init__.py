"""Probabilities of rare events, for far less than it costs to wait for them."""
