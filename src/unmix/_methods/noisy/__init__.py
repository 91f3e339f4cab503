"""ICA with noise on every channel."""
