"""Compiles plans ahead of time, for C and C++. docs/export.md is the guide."""
