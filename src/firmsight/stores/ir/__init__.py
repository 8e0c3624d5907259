"""LLVM IR as plain Python objects, read from the text that LLVM prints."""
