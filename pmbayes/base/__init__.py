"""What every layer shares: errors, limits, names, seeds, progress and parallel work."""
