"""Tables from a result, and the layout of what `sample` records for them."""
