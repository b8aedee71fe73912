"""What an operation promises: tensor specs, plans, binding rules and errors. Knows nothing of LLVM."""
