"""EEG and MEG."""
