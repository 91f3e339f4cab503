"""Independent vector analysis, for mixtures with echoes.

Read ``estimator``, then ``solver``, which names the steps. Spectra ``Z`` are float32,
``(n_frames, 2, n_channels, n_frequencies)``, with the real parts before the imaginary ones. Matrices that
differ by frequency are complex, ``(rows, columns, n_frequencies)``. Frequency comes last in both, and every
inner loop runs along it. Constants come from the "tuning rooms" of docs/benchmarks/sound.md.
"""
