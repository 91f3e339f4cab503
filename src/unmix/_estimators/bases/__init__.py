"""What the estimators share: checks, conventions, maps of rows and the model file."""
