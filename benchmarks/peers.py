"""Other packages' ICA, each as a function from a recording to its unmixing matrix."""

from sklearn.decomposition import FastICA


def fastica(X):
    return FastICA(random_state=0).fit(X).components_


def picard(X, **options):
    from picard import picard

    whitening, W, _ = picard(X.T, random_state=0, **options)
    return W @ whitening


def otica(X):
    from otica import OTICA

    return OTICA(random_state=0).fit(X).components_


def amica(X):
    from jamica import Amica, AmicaConfig

    return Amica(AmicaConfig(), random_state=0).fit(X.T).unmixing_matrix_sensor_
