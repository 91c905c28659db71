"""Operators that shape a program: control flow, assignment, gradient hooks and collectives."""
