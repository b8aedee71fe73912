"""Preproc's CPU kernel. `kernel.py` is the place to start reading."""
