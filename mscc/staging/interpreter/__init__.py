"""This package interprets syntax trees."""
