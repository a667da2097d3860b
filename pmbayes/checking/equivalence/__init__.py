"""Two or more models side by side: their densities, and how well they predict."""
