"""Figures, pages and terminal tables. They read results, and compute no statistics."""
