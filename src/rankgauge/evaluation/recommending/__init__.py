"""What a recommender's evaluation adds: matrix runs, seen items, and past interactions."""
