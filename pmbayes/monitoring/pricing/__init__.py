"""Price logs, and the decisions that follow from draws of a pricing game."""
