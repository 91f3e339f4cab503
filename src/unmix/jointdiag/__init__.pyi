from ._mixed import joint_diagonalize as joint_diagonalize
from ._pham import pham_criterion as pham_criterion
from ._pham import pham_diagonalize as pham_diagonalize
from ._result import Diagonalization as Diagonalization
from ._uniqueness import Uniqueness as Uniqueness
from ._uniqueness import uniqueness as uniqueness
from ._unitary import unitary_diagonalize as unitary_diagonalize
