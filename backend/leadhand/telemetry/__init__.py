"""Logs, traces and metrics, all derived from the event log."""
