"""Makes judgments: from behaviour, by people or by a model, and measures their agreement."""
