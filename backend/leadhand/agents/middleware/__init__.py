"""LangChain middleware. `graph.py` gives their order."""
