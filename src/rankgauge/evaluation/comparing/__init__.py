"""Tests runs against a baseline, and gates a release."""
