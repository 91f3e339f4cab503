"""Cleaning a study: a folder of recordings, into BIDS derivatives.

- ``folder`` is the job as a whole, and its result.
- ``layout`` finds the recordings, names their outputs, and says which are the runs of one session.
- ``workers`` hands the sessions to processes or to a Dask cluster, and ``progress`` shows their steps.
- ``session`` cleans and writes the recordings of one, and ``runs`` gives them their shared fit.
- ``ledger`` knows what earlier runs have finished, from what, and which files are theirs.
- ``dataset`` writes the files that belong to no one recording.
- ``summary`` says which recordings need a look, and ``overview`` writes ``index.html``.
"""
