"""What is true of each op: its row in the table, its shape rule, and what its quantized form means."""
