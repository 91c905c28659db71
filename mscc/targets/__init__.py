"""Holds each target's description, pass list and schedules."""
