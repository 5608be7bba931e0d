"""This folder makes cases: valid and invalid ones for fuzzing, and the fixed suite in `suite/`."""
