"""The signals that judge tracklets, and their fusion with the signals of the grid cells."""
