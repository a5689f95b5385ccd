"""A table replayed as a fleet of devices."""
