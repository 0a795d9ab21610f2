"""Tables from frames or files: which column is which, and the type of each."""
