"""What the benchmarks share: running the command, watching it, and measuring CPU time."""
