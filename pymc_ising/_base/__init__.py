"""Graphs, codings, data intake and argument checks."""
