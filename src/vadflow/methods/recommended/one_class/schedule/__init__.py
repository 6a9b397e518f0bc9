"""The signal of when people and vehicles appear: time of day, day of week and idle time."""
