"""Connections to MCP servers. Only `servers` may be imported from outside: it keeps the SDK unloaded until needed."""
