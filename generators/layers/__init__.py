"""Cases of the sizes that real networks have: single layers and short blocks."""
