"""Arithmetic: functions of each element, reductions, scans and statistics."""
