"""Chooses which unjudged pairs people should grade next."""
