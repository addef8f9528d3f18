"""Runs the cases of notified.py and provider_shapes.py whose names begin with one of the given words."""

from specs import main

main("notified", "provider_shapes")
