"""Peers from inference engines that bring their own preprocessing."""
