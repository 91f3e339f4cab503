"""The matrices that the diagonalizing estimators measure, and their sampling noise."""
