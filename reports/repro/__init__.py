"""What the repro scripts of all runtimes share: the model's source, the expected values, and the common templates."""
