"""Each target's description, pass list and schedules."""
