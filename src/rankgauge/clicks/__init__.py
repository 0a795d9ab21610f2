"""Click models: position bias and estimates that correct for it."""
