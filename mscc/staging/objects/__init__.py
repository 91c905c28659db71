"""This package describes Python objects to staging: their source, their purity, their slots, and stand-ins for them."""
