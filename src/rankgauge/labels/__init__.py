"""Makes judgments, and says what their grades mean."""
