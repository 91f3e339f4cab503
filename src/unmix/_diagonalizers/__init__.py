"""The joint diagonalizers at work on checked matrices. ``unmix.jointdiag`` offers them to users."""
