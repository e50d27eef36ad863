"""The CPU back end: vector code from LLVM, run on a pool of threads."""
