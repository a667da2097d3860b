"""The draws that a verdict rests on: making them, their health, and keeping them."""
