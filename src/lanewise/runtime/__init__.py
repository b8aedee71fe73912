"""Queues, completions, threads and memory. docs/runtime.md is the guide.

`native` decides everything that must hold between threads (order, races, room, scratch) under one mutex, so a job
starts without the GIL and an interrupt cannot leave a decision half made. The Python here keeps buffers alive, words
errors and runs callbacks.
"""
