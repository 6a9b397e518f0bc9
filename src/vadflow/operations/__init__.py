"""Running a watch for months: its health and its retention."""
