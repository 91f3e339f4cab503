"""The default: minimum mutual information with learned densities. It starts at ``separation``."""
