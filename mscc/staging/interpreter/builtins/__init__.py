"""This package reimplements the built-in and standard functions that must understand staged values."""
