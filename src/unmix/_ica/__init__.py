"""The default estimator: minimum mutual information, per sample or per unit of time. Read it in this order.

``estimator``       the parameters, and the choice between the two ways below
``solver``          the descent, and the way for unordered rows: start, coarse to fine, escape
``start``           FastICA's fixed points, from which that descent starts
``densities``       the source model of independent samples, and the objective over any models
``escape``          the escape from spurious minima
``orthogonal``      the same descent among rotations
``modules``         the way for tables such as gene expression, whose sources are not independent
``consensus``       many fits to parts of the rows, and what they agree on
``time_structure``  the evidence that the order of the rows matters, and the outputs that stay mixed
``series``          samples in time: segments and prediction residuals
``tiles``           the source models of time and frequency
``transients``      the search for pulsed sources, which tiles miss
``tile_sums``       their pass over the data
``choice``          the way for series: which model each output gets
"""
