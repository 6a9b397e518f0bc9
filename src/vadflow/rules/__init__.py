"""The owner's rules, which turn objects in a zone at a time of day into events."""
