"""`suite`: many samplers on many problems."""
