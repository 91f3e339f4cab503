"""Second and higher moments: whitening and rank, covariances, cumulants."""
