"""The public verbs and their results. They tie the layers together, and read and write files."""
