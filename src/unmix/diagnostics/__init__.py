"""What can be trusted in a fitted model, and which of its components are artefacts."""
