"""Finds bias without a reference: exact HMC leaves right draws right, and moves wrong ones."""
