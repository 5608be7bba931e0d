"""Motifs are the subgraphs that optimizers rewrite. This folder lists them, parses them and builds them."""
