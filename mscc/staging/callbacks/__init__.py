"""This package stages what needs Python at run time: calls, their results, `print` and `raise`."""
