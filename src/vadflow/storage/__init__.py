"""Atomic files, locks, the cache, and reading and writing CSV and Parquet."""
