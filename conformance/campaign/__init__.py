"""Planning batches of cases, and running them in jobs on this machine or on a cluster."""
