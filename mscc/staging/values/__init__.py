"""This package converts between Python objects and lists of IR values, at joins and where objects leave the program."""
