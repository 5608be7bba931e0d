"""The file of known defects: reading it, replaying its entries, and accepting findings into it."""
