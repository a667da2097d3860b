"""What one fit's own draws show to be wrong with it."""
