from ._tests import IndependenceTest as IndependenceTest
from ._tests import PairwiseDependence as PairwiseDependence
from ._tests import independence_test as independence_test
from ._tests import pairwise_dependence as pairwise_dependence
