"""Runs the cases of image_updates.py whose names begin with one of the given words."""

from specs import main

main("image_updates")
