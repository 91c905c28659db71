"""Losses, gradient clipping and optimizer updates."""
