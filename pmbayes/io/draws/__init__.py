"""Draws made elsewhere, with one reader a format."""
