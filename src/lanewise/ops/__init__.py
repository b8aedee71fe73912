"""The operations. Each module has the same face: `Request`, `Params`, `check_inference`, `execute` and so on."""
