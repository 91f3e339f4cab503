"""EEG and MEG whose brain and artefacts are known, from current dipoles in and around a spherical head."""

from dataclasses import dataclass

import mne
import numpy as np
from scipy import signal

TEN_TWENTY = "Fp1 Fp2 F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P7 P3 Pz P4 P8 O1 O2"
RADIUS = 0.09
EYES = np.array([[-0.03, 0.065, -0.035], [0.03, 0.065, -0.035]])
HEART = np.array([-0.03, 0.03, -0.28])


def eeg_info(names=TEN_TWENTY, rate=200):
    return mne.create_info(names.split(), rate, "eeg").set_montage("spherical_1005")


def meg_info(path, rate=250):
    """The MEG sensors of a real recording, at another rate and without its reference sensors."""
    info = mne.io.read_raw(path).pick("meg", exclude=()).info
    chosen = mne.pick_types(info, meg=True, ref_meg=False, exclude=())
    made = mne.create_info([info["ch_names"][j] for j in chosen], rate, "mag")
    for channel, j in zip(made["chs"], chosen, strict=True):
        channel["loc"] = info["chs"][j]["loc"].copy()
    return made


class Head:
    """The fields of dipoles at the sensors of ``info``. MEG sensors are axial gradiometers of 5 cm."""

    def __init__(self, info):
        places = np.array([channel["loc"][:3] for channel in info["chs"]])
        self.is_meg = info.get_channel_types()[0] != "eeg"
        if self.is_meg:
            fit = np.linalg.lstsq(np.c_[2 * places, np.ones(len(places))], (places**2).sum(axis=1))[0]
            self.places, self.normals = places - fit[:3], np.array([c["loc"][9:12] for c in info["chs"]])
        else:
            self.places = RADIUS * places / np.linalg.norm(places, axis=1, keepdims=True)

    def field(self, at, moment):
        """Of a dipole in an unbounded conductor."""
        if not self.is_meg:
            return (self.places - at) @ moment / np.linalg.norm(self.places - at, axis=1) ** 3
        inner, outer = (self.places + reach * self.normals - at for reach in (0, 0.05))
        flux = [
            np.vecdot(np.cross(moment, r), self.normals) / np.linalg.norm(r, axis=1) ** 3
            for r in (inner, outer)
        ]
        return flux[0] - flux[1]

    def cortex(self, count, rng):
        """Patterns of random dipoles, of root mean square 1. The skull makes those of EEG look deeper."""
        directions = rng.normal(size=(count, 3))
        directions[:, 2] = abs(directions[:, 2]) - 0.15
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        depths = rng.uniform(*((0.05, 0.07) if self.is_meg else (0.035, 0.055)), count)
        P = np.array(
            [self.field(r * u, rng.normal(size=3)) for r, u in zip(depths, directions, strict=True)]
        ).T
        return P / np.sqrt(np.mean(P**2, axis=0))

    def eyes(self, moment):
        pattern = sum(self.field(eye, np.array(moment)) for eye in EYES)
        return pattern / max(abs(pattern).max(), 50)  # sensors on the midline see no sideways glance

    def near(self, direction, width):
        """A patch around a direction from the centre."""
        unit = self.places / np.linalg.norm(self.places, axis=1, keepdims=True)
        patch = np.exp(-((np.linalg.norm(unit - direction / np.linalg.norm(direction), axis=1) / width) ** 2))
        return patch / patch.max()


def coloured(rng, shape, rate, gain):
    """Gaussian noise of variance 1 with this gain at each frequency."""
    frequencies = np.fft.rfftfreq(shape[-1], 1 / rate)
    x = np.fft.irfft(np.fft.rfft(rng.normal(size=shape)) * gain(frequencies), shape[-1])
    return x / x.std(axis=-1, keepdims=True)


def repeated(times, sizes, wave, n, rate):
    """The function ``wave`` of the time from -1 to 1 s, at each of ``times``."""
    x = np.zeros(n)
    for time, size in zip(times, np.broadcast_to(sizes, len(times)), strict=True):
        rows = np.arange(max(int((time - 1) * rate), 0), min(int((time + 1) * rate), n))
        x[rows] += size * wave(rows / rate - time)
    return x


def bump(t, width):
    return np.exp(-((t / width) ** 2))


@dataclass
class Simulation:
    """The brain and each artefact, as ``(n_channels, n_samples)`` in volts or teslas."""

    info: mne.Info
    head: Head
    brain: np.ndarray
    artefacts: dict
    unit: float  # the size that stands for 1 µV

    def raw(self, *kinds):
        """The brain with these artefacts, or with all."""
        data = self.brain + sum(self.artefacts[kind] for kind in kinds or self.artefacts)
        return mne.io.RawArray(data, self.info.copy(), verbose="error")

    def left(self, cleaned, kind, low=1, high=None):
        """The share of an artefact that ``cleaned`` still holds: its regression on the artefact in a band."""
        rate = self.info["sfreq"]
        sections = signal.butter(2, [low, high or 0.45 * rate], "band", fs=rate, output="sos")
        truth, error = (signal.sosfiltfilt(sections, x) for x in (self.artefacts[kind], cleaned - self.brain))
        return float(abs(np.vdot(truth, error)) / np.vdot(truth, truth))


def simulate(info, seconds=60, seed=0, n_sources=None):
    """Brain of about 12 µV, with more sources than channels, and every class of artefact but faults."""
    rng, head, rate = np.random.default_rng(seed), Head(info), info["sfreq"]
    n, count = round(seconds * rate), n_sources or min(2 * len(head.places) + 10, 200)
    time, peaks = np.arange(n) / rate, rng.uniform(8, 12, (count, 1))
    sources = coloured(
        rng, (count, n), rate, lambda f: 1 / (1.5 + f) + bump(f - peaks, 1) * rng.uniform(0, 0.4, (count, 1))
    )
    sources *= np.exp(0.25 * coloured(rng, (count, n), rate, lambda f: bump(f, 0.4)))
    strengths = 1 / np.sqrt(np.arange(1, count + 1))
    brain = head.cortex(count, rng) * (12 * strengths / np.linalg.norm(strengths)) @ sources
    brain += 0.7 * rng.normal(size=brain.shape)

    blinks = np.cumsum(rng.uniform(1.5, 6.5, int(seconds)))
    lid = repeated(
        blinks, rng.uniform(120, 260, len(blinks)), lambda t: bump(t, np.where(t < 0, 0.06, 0.12)), n, rate
    )
    saccades = np.cumsum(rng.uniform(0.8, 4, int(2 * seconds)))
    gaze = (rng.uniform(20, 60, len(saccades) + 1) * (-1) ** np.arange(len(saccades) + 1))[
        np.searchsorted(saccades, time)
    ]
    gaze = np.convolve(gaze, window := np.hanning(max(round(0.05 * rate), 3)), "same") / window.sum()
    beats = np.cumsum(
        0.85 + 0.04 * np.sin(np.arange(2 * seconds) * 1.4) + 0.02 * rng.normal(size=int(2 * seconds))
    )
    sizes = 1 + 0.1 * rng.normal(size=len(beats))
    waves = (lambda t: bump(t, 0.014) - 0.3 * bump(t - 0.03, 0.014), lambda t: 0.25 * bump(t - 0.26, 0.06))
    fields = [head.field(HEART, np.array(axis)) for axis in ([1, 0.3, -0.4], [0.8, -0.4, -0.2])]
    fields = [field - np.mean(field) * (not head.is_meg) for field in fields]
    heart = sum(
        np.outer(f / max(abs(f).max(), 1), repeated(beats, sizes, wave, n, rate))
        for f, wave in zip(fields, waves, strict=True)
    )
    clenches = repeated(
        rng.uniform(2, seconds - 2, max(int(seconds / 15), 1)), 1, lambda t: bump(t**2, 0.25), n, rate
    )
    fibres = np.array([head.near(np.array([side, *rng.normal(0, 0.35, 2)]), 0.35) for side in (-1, 1) * 4]).T
    muscle = (
        20
        * fibres
        @ (clenches * coloured(rng, (8, n), rate, lambda f: f**2 / (f**2 + 30**2) / (1 + (f / 150) ** 2)))
    )
    contact = rng.uniform(2, 10, (len(brain), 1)) * (
        1 + 0.1 * coloured(rng, brain.shape, rate, lambda f: bump(f, 0.1))
    )
    artefacts = {
        "blinks": np.outer(head.eyes([0, 0.5, 1]), lid),
        "saccades": np.outer(head.eyes([1, 0, 0]), gaze),
        "heart": (60 if head.is_meg else 30) * heart,
        "muscle": muscle,
        "line": contact * np.sin(2 * np.pi * 50.02 * time + rng.normal(0, 0.4, (len(brain), 1))),
    }
    unit = 1e-14 if head.is_meg else 1e-6
    return Simulation(info, head, unit * brain, {kind: unit * x for kind, x in artefacts.items()}, unit)
