"""Whole jobs, from a file to a file: separate, apply, clean and the demonstration."""
