"""Typed helpers, one module for each hardware feature. They work out a spelling, and the table checks it."""
