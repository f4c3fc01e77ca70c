"""Runs Gymnasium environments for eligo. It works with Python 3.8 and Gymnasium 1.0 onwards."""
