"""Independent vector analysis, for mixtures with echoes."""
