"""The words and figures of each result. They compute no statistics."""
