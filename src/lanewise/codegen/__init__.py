"""LLVM IR to machine code or PTX: targets, the optimiser, the disk cache and loading."""
