"""Densities of single variables: the grid, spline densities and scores, Gaussian kernels."""
