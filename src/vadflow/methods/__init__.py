"""Detectors. Each has a torch-free module with `Options`, `fit` and `load`; see `interface`."""
