"""Turns attention calls into the cases of a sweep."""
