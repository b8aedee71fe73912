"""Holds a module against the instruction table."""
