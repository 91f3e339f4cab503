from .complex import PUT as PUT
from .complex import SUT as SUT
from .density_difference import DensityDifferenceICA as DensityDifferenceICA
from .fastica import FastICA as FastICA
from .fobi import FOBI as FOBI
from .ica import ICA as ICA
from .infomax import Infomax as Infomax
from .iva import IVA as IVA
from .jade import JADE as JADE
from .joint import JointDiagonalizationBSS as JointDiagonalizationBSS
from .kernel_ica import KernelICA as KernelICA
from .noisy import NoisyICA as NoisyICA
from .overcomplete import OvercompleteICA as OvercompleteICA
from .post_nonlinear import PostNonlinearICA as PostNonlinearICA
from .projection_pursuit import ProjectionPursuit as ProjectionPursuit
from .temporal import AMUSE as AMUSE
from .temporal import SOBI as SOBI
from .temporal import NonstationaryBSS as NonstationaryBSS
from .time_contrastive import TimeContrastiveICA as TimeContrastiveICA

__all__: list[str]
