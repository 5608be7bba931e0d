"""Graphs in other formats. Each format's folder holds its writer and its reader, and what the readers share is here."""
