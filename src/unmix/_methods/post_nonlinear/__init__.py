"""ICA for sensors that distort."""
