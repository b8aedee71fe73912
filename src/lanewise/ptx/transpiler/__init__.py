"""Translates a PTX module into Python on `lanewise.lang` and `lanewise.ptx`."""
