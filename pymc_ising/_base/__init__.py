"""Layer 0: graphs, codings, data intake and argument checks."""
