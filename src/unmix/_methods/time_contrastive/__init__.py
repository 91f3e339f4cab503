"""Nonlinear ICA from labelled segments."""
