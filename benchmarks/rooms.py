"""Simulated rooms, and scores of a separation in them."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def room(seed, signals, m):
    """``[source, sample, microphone]``: each signal as a ring of microphones hears it in a random room."""
    import pyroomacoustics

    rng = np.random.default_rng(seed)
    size = rng.uniform([5, 4, 2.6], [8, 6, 3.2])
    absorption, order = pyroomacoustics.inverse_sabine(rng.uniform(0.2, 0.3), size)
    box = pyroomacoustics.ShoeBox(
        size, fs=16_000, materials=pyroomacoustics.Material(absorption), max_order=order
    )
    centre = np.append((size / 2 + rng.uniform(-0.3, 0.3, 3))[:2], 1.3)
    turn = 2 * np.pi * np.arange(m) / m + rng.uniform(0, 6.3)
    box.add_microphone_array(
        centre[:, None] + rng.uniform(0.025, 0.1) * np.array([np.cos(turn), np.sin(turn), 0 * turn])
    )
    bearings = rng.uniform(0, 6.3) + np.cumsum(rng.uniform(0.7, 2, len(signals)))
    for signal, bearing in zip(signals, bearings, strict=True):
        box.add_source(
            centre + rng.uniform(1, 1.6) * np.array([np.cos(bearing), np.sin(bearing), 0.15]), signal=signal
        )
    return box.simulate(return_premix=True)[:, :, : len(signals[0])].transpose(0, 2, 1)


def separation_sir(separate, images):
    """The mean SIR in dB of a linear map ``separate``, from each source's own passage through it."""
    power = np.array([(separate(image) ** 2).sum(axis=0) for image in images])
    ratio = 10 * np.log10(power / (power.sum(axis=0) - power))
    return float(ratio[linear_sum_assignment(-ratio)].mean())
