"""From the detections of single frames to tracklets."""
