"""Measures and tests of independence."""
