"""The shell, and what keeps its commands away from everything but their workspace."""
