"""Narrowing a failure down within one runtime. `culprit.py` has the table that chooses among these."""
