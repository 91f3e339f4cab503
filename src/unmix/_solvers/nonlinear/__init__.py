"""Mixtures that are not linear: distorted channels, and time-contrastive learning."""
