"""The classical methods that optimise a contrast: Infomax, projection pursuit and the sweeps of pairs."""
