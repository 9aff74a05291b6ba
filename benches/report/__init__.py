"""Runs the benchmark, sums it up against the targets, and writes its page."""
