"""How good a decomposition of real EEG is, where nobody knows the true sources."""

import mne
import numpy as np
from scipy import signal
from scipy.optimize import linear_sum_assignment

from unmix._utils.linalg import unit_rows

CENTRE, RADIUS = np.array([0, 0.015, 0.045]), 0.095  # of a sphere that fits the standard montage, in metres
N_PLANTED, PLANTED_MICROVOLTS = 4, 5


def microvolts(raw):
    """The electrodes after a high-pass at 1 Hz, ``(n_samples, n_channels)``."""
    return raw.copy().pick("eeg").filter(1, None).get_data(units="uV").T


class LeadField:
    """The fields of three dipoles at each point of an 8 mm grid, in a head of four spherical shells."""

    def __init__(self, raw):
        head = mne.make_sphere_model(tuple(CENTRE), RADIUS)
        grid = mne.setup_volume_source_space(sphere=head, pos=8.0, exclude=10.0, mindist=2.0)
        forward = mne.make_forward_solution(raw.copy().pick("eeg").info, None, grid, head)
        self.fields = forward["sol"]["data"].T.reshape(len(forward["source_rr"]), 3, -1)
        places = forward["source_rr"] - CENTRE
        depth = np.linalg.norm(places, axis=1)
        self.cortex = self.fields[(depth > 0.05) & (depth < 0.075) & (places[:, 2] > -0.01)]

    def draw(self, count, rng):
        """The patterns of random cortical dipoles, as rows of root mean square 1."""
        patterns = np.vecmat(rng.normal(size=(count, 3)), rng.choice(self.cortex, count))
        return unit_rows(patterns) * np.sqrt(patterns.shape[1])

    def residual_variance(self, patterns):
        """The share of each row that the best dipole leaves, under an average reference."""
        fields, patterns = (M - M.mean(axis=-1, keepdims=True) for M in (self.fields, patterns))
        explained = np.square(unit_rows(patterns) @ np.linalg.qr(fields.mT).Q).sum(axis=2)
        return 1 - explained.max(axis=0)


def cross_correlation(S, Y):
    return abs(np.corrcoef(S.T, Y.T)[: S.shape[1], S.shape[1] :])


def dipolar(W, head):
    """The number of components whose pattern one dipole explains to within 10% (Delorme et al. 2012)."""
    return int(np.sum(head.residual_variance(np.linalg.pinv(W).T) < 0.1))


def repeatable(fit, X):
    """The number of components that fits to the first and to the second half both find."""
    r = cross_correlation(*(X @ fit(half).T for half in np.array_split(X, 2)))
    return int(np.sum(r[linear_sum_assignment(r, maximize=True)] > 0.9))


def typical_spectrum(X, rate, n_samples):
    frequencies, power = signal.welch(X / X.std(axis=0), rate, nperseg=int(rate), axis=0)
    return np.interp(np.fft.rfftfreq(n_samples, 1 / rate), frequencies, np.median(power, axis=1))


def foreign_traces(donor, X, rate):
    """Bipolar traces from the back of another head, with the spectrum of ``X``, so no filter betrays them."""
    traces = np.diff(microvolts(donor.copy().resample(rate)))[: len(X)]
    own, wanted = (typical_spectrum(Z, rate, len(traces)) for Z in (traces, np.diff(X)))
    gain = np.sqrt(wanted / own.clip(1e-4 * own.max()))
    traces = np.fft.irfft(gain[:, None] * np.fft.rfft(traces, axis=0), len(traces), axis=0)
    return (traces / traces.std(axis=0))[:, traces.shape[1] // 2 :]


def planted_angle(fit, X, traces, head, rng):
    """By how many degrees, on average, the patterns of some planted ``traces`` are missed."""
    chosen = rng.choice(traces.T, N_PLANTED, replace=False)
    S = np.column_stack([np.roll(trace, rng.integers(len(trace))) for trace in chosen])
    patterns = head.draw(N_PLANTED, rng)
    W = fit(X := X[: len(S)] + PLANTED_MICROVOLTS * S @ patterns)
    found = np.linalg.pinv(W).T[cross_correlation(S, X @ W.T).argmax(axis=1)]
    return np.degrees(np.arccos(abs(np.vecdot(unit_rows(found), unit_rows(patterns))).clip(0, 1))).mean()
