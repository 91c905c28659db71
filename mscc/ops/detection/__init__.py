"""What object detectors need: boxes, their suppression, and features of regions."""
