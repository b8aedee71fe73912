"""Runs PTX without a GPU: a NumPy interpreter across threads and blocks, with a sanitizer."""
