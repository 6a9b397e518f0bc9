"""The `detections` and `crops` outputs: the objects in frames in which something has moved."""
