"""The estimators that diagonalize matrices of statistics, and the sampling noise of those matrices."""
