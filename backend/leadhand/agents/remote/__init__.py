"""Agents that run on another server, which speaks the LangGraph SDK's dialect."""
