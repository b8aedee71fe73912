"""Calling PTX instructions from a kernel: `op` and `sreg` by the table, `raw` past it, and the three ways to LLVM."""
