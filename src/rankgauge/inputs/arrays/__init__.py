"""Label and score arrays, whose items are their positions."""
