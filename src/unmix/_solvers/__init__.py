"""One function per method, from whitened data to a solution."""
