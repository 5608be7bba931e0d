"""The Python worker, and what its adapters share. They need Python 3.8 and NumPy, and never import nnconform."""
