"""What the repro scripts of all runtimes share: the expected values, and the templates that theirs extend."""
