from . import datasets as datasets
from . import fmri as fmri
from . import independence as independence
from . import information as information
from . import io as io
from . import jointdiag as jointdiag
from . import metrics as metrics
from . import mne as mne
from . import plot as plot
from . import preprocessing as preprocessing
from ._app.clean import clean as clean
from ._app.cleaned import Cleaning as Cleaning
from ._app.maps.volumes import VolumeCleaning as VolumeCleaning
from ._app.maps.volumes import VolumeSeparation as VolumeSeparation
from ._app.report.page import write_report as write_report
from ._app.separate import Separation as Separation
from ._app.separate import separate as separate
from ._ica.estimator import ICA as ICA
from ._methods.density_difference import DensityDifferenceICA as DensityDifferenceICA
from ._methods.diagonalizing.complex import PUT as PUT
from ._methods.diagonalizing.complex import SUT as SUT
from ._methods.diagonalizing.fourth_order import FOBI as FOBI
from ._methods.diagonalizing.fourth_order import JADE as JADE
from ._methods.diagonalizing.joint import JointDiagonalizationBSS as JointDiagonalizationBSS
from ._methods.diagonalizing.temporal import AMUSE as AMUSE
from ._methods.diagonalizing.temporal import SOBI as SOBI
from ._methods.diagonalizing.temporal import NonstationaryBSS as NonstationaryBSS
from ._methods.fastica import FastICA as FastICA
from ._methods.infomax import Infomax as Infomax
from ._methods.iva.estimator import IVA as IVA
from ._methods.kernel_ica import KernelICA as KernelICA
from ._methods.noisy.estimator import NoisyICA as NoisyICA
from ._methods.overcomplete.estimator import OvercompleteICA as OvercompleteICA
from ._methods.post_nonlinear.estimator import PostNonlinearICA as PostNonlinearICA
from ._methods.projection_pursuit import ProjectionPursuit as ProjectionPursuit
from ._methods.simplex.estimator import SimplexUnmixing as SimplexUnmixing
from ._methods.time_contrastive.estimator import TimeContrastiveICA as TimeContrastiveICA
from ._model_file import load_model as load_model
from .diagnostics import Diagnosis as Diagnosis
from .diagnostics import diagnose as diagnose
from .fmri import GroupICA as GroupICA
from .io import Recording as Recording
from .io import read as read

__version__: str
_ESTIMATORS: list[str]
_STORED: list[str]
