"""Running the fixed suite under pytest. Its cases are in `generators/suite/`."""
