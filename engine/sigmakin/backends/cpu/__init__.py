"""LLVM code for the host, with events in vector lanes and a thread for each core."""
