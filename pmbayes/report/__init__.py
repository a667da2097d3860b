"""Documents, and how a page and the terminal show them."""
