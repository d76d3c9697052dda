"""The HTTP API, in the LangGraph SDK's dialect."""
