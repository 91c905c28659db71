"""Helpers and tables that the tests share."""
