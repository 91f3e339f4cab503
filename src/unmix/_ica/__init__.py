"""The default estimator: minimum mutual information. Read it in this order.

``estimator``       the parameters
``solver``          the steps of a fit
``start``           FastICA's fixed points, from which the descent starts
``densities``       the source model, and the objective
``escape``          the escape from spurious minima
``time_structure``  what the densities cannot separate
"""
