"""ICA of a stream, in constant memory. Read it in this order.

``estimator``      the parameters and the checks
``stream``         the window of recent samples, and when to start anew from a batch fit to it
``tracker``        one update: is the hop fit to learn from, and the step that it gives
``source_models``  the default's source models, on one hop of outputs
``memory``         how much of each Newton step to take: filters of several memories, and their weights

A *hop* is the 256 samples from one update to the next, however they were cut into blocks.
"""
