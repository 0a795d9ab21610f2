"""``model_truth``: a model's grades for all queries, corrected by people's for a random sample."""
