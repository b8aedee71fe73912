"""The everyday objects and one-line functions. They build requests and hold no mathematics."""
