"""Scoring masks against truth."""
