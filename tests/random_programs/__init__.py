"""The random-program tester. `make fuzz` runs it, and docs/testing.md describes it."""
