"""This package holds the state of one staging: its regions and journal, its guards, and what it tells the next."""
