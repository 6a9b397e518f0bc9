"""The `vadflow` command, and the starter project that `init` writes."""
