"""What a run has learned: its tally, its stored state, and merging or comparing runs."""
