"""Every method but the default: each solver stands beside its thin scikit-learn estimator."""
