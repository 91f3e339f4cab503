"""ICA for a nonlinear mixing of known form, with noise on every channel."""
