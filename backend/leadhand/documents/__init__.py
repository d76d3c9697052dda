"""Turns files and web pages into text or pictures that a model can take."""
