"""Fitting one model, choosing among many, and what both return."""
