"""Agents as LangChain graphs: their roles, prompts and middleware, and the loop of one turn."""
