"""Second and higher moments of whitened samples: covariances, cumulants and scatter matrices."""
