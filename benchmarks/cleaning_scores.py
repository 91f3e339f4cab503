"""What a cleaning costs and what it leaves, on real recordings. Every score is a ratio of amplitudes."""

import mne
import numpy as np
from scipy import ndimage, signal

from .simulated_eeg import Head, bump, eeg_info, repeated

OLD_NAMES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
FREQUENCIES = np.repeat([3, 10, 25], 4)


def band(X, rate, low, high):
    return signal.sosfiltfilt(signal.butter(3, [low, high], "band", fs=rate, output="sos"), X)


def evoked_trains(n, rate, rng):
    """For each response, its odd and its even bursts: one every 1 to 2 s, of random sign."""
    trains = []
    for frequency in FREQUENCIES:
        times = np.cumsum(rng.uniform(1, 2, int(n / rate)))
        signs = rng.choice([-1, 1], len(times))

        def wave(t, f=frequency):
            return np.sin(2 * np.pi * f * t) * bump(t, 1.2 / max(f, 5))

        trains += [repeated(times[half::2], signs[half::2], wave, n, rate) for half in (0, 1)]
    return np.array(trains)


def distortion(clean, raw, head=None, size=4e-6, seed=0):
    """How much ``clean`` distorts twelve planted evoked responses; and its result without them.

    They are added once and subtracted once, so half the difference of the results is what became of them.
    Odd and even bursts each give the error, and the product of the two holds no noise on average.
    """
    rng, rate = np.random.default_rng(seed), raw.info["sfreq"]
    names = raw.copy().pick("data").ch_names
    head = head or Head(eeg_info(" ".join(OLD_NAMES.get(name, name) for name in names)))
    trains, patterns = evoked_trains(raw.n_times, rate, rng), size * head.cortex(len(FREQUENCIES), rng)
    if raw.info["custom_ref_applied"]:
        patterns -= patterns.mean(axis=0)
    planted, results = patterns.repeat(2, axis=1) @ trains, []
    for sign in (1, -1):
        changed = raw.copy()
        changed[names] = raw.get_data(names) + sign * planted
        results.append(clean(changed).get_data(names))
    error = band((results[0] - results[1]) / 2 - planted, rate, 1, 40)
    fitted = np.linalg.lstsq(band(trains, rate, 1, 40).T, error.T)[0]
    squared = np.vdot(fitted[::2], fitted[1::2]) / np.vdot(patterns, patterns)
    return np.sqrt(max(squared, 0)), np.mean(results, axis=0)


def blink_times(raw):
    """The channel that shows the blinks best, and their samples. A headband has them inverted at the ears."""
    shown = {"Fpz": 100e-6, "Fp1": 100e-6, "AF3": 60e-6, "TP9": -60e-6}
    name, rate = next(name for name in shown if name in raw.ch_names), raw.info["sfreq"]
    course = band(ndimage.median_filter(raw.get_data(name)[0], 5), rate, 1, 10) / shown[name]
    return name, signal.find_peaks(course, 1, distance=rate / 2, width=(0.04 * rate, 0.3 * rate))[0]


def blinks_left(raw, before, after):
    name, times = blink_times(raw)
    if len(times) < 2:
        return None
    row = raw.copy().pick("eeg").ch_names.index(name)
    courses = ndimage.median_filter([before[row], after[row]], (1, 5))
    old, new = np.median(abs(band(courses, raw.info["sfreq"], 1, 10)[:, times]), axis=1)
    return new / old


def saccades_left(raw, before, after):
    """The steps of the EEG that go with those between two EOG leads, or else between the temples."""
    if (sides := "eog" if "eog" in raw else ["F7", "F8"]) != "eog" and not {*sides} <= {*raw.ch_names}:
        return None
    reach = round(0.1 * raw.info["sfreq"])
    stepping = np.repeat([-1, 0, 1], [reach, 3, reach]) / reach
    lead = ndimage.correlate1d(np.subtract(*raw.get_data(sides)), stepping)
    times = signal.find_peaks(abs(lead), max(6 * np.median(abs(lead)), 30e-6), distance=2 * reach)[0]
    times = times[abs(times[:, None] - blink_times(raw)[1]).min(axis=1, initial=len(lead)) > 7 * reach]
    if len(times) < 10:
        return None
    steps = ndimage.correlate1d([before, after], stepping)[..., times] * lead[times]
    steps -= np.median(steps, axis=1, keepdims=True)  # the reference has steps of its own
    return locked_ratio(steps[..., ::2].mean(axis=-1), steps[..., 1::2].mean(axis=-1))


def locked_ratio(odd, even):
    """After over before, from the means over odd and over even events."""
    old, new = (odd * even).reshape(2, -1).sum(axis=1)
    return np.sqrt(max(new, 0) / old)


def heart_left(raw, before, after):
    if "ecg" not in raw:
        return None
    rate = raw.info["sfreq"]
    beats = mne.preprocessing.find_ecg_events(raw)[0][2:-2, 0] - raw.first_samp
    around = beats[:, None] + np.arange(-round(0.05 * rate), round(0.05 * rate))
    sharp = band([before, after], rate, 5, 40)
    odd, even = (sharp[..., around[half::2]].mean(axis=-2) for half in (0, 1))
    return locked_ratio(odd, even) if np.mean(odd[0] * even[0]) > 0.5e-6**2 else None


def line_left(raw, before, after):
    """A hole in the spectrum counts as a peak does."""
    rate = raw.info["sfreq"]
    f, spectra = signal.welch(np.array([before, after]), rate, nperseg=round(4 * rate), average="median")
    for mains in (50, 60):
        distance = abs(f - mains)
        peak, floor = (spectra[..., at].mean(axis=(1, 2)) for at in (distance < 0.4, abs(distance - 2) < 1))
        if peak[0] > 3 * floor[0]:
            return np.sqrt(abs(peak[1] - floor[1]) / (peak[0] - floor[0]))
    return None


def muscle_left(raw, before, after):
    rate = raw.info["sfreq"]
    fast = band(ndimage.median_filter([before, after], (1, 1, 3)), rate, 28, 45)
    old, new = ndimage.median_filter(np.mean(fast**2, axis=1), (1, round(rate / 2)))
    usual = np.median(old)
    if np.count_nonzero(bursts := old > 5 * usual) < rate:
        return None
    return np.sqrt(max(new[bursts].mean() - usual, 0) / (old[bursts].mean() - usual))


LEFT = {
    "Blinks": blinks_left,
    "Saccades": saccades_left,
    "Heart": heart_left,
    "Line noise": line_left,
    "Muscle": muscle_left,
}


def scores(clean, raw):
    """The brain's distortion, and the share of each of ``LEFT``; None if the recording hardly has it."""
    brain, after = distortion(clean, raw)
    return [brain, *(left(raw, raw.get_data("eeg"), after) for left in LEFT.values())]
