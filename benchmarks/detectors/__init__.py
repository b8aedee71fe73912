"""Synthetic heads and hand-written decoders for the BoxDecode cases."""
