"""The decisions that follow from draws of a pricing game. `logs` reads its data."""
