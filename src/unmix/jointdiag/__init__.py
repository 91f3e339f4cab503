"""Joint diagonalization of Hermitian and complex symmetric matrices, and whether its answer is unique.

Stacks of matrices are ``(n_matrices, n, n)``. A diagonalizer B acts as ``B C B^H`` on a matrix of the
Hermitian type and as ``B R B^T`` on one of the symmetric type. Real input gives real output.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
