"""From draws of a pricing game to a decision."""
