"""Loads generated libraries and calls them."""
