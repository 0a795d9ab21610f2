"""Business goals, as changes to the grades that the one evaluator then measures."""
