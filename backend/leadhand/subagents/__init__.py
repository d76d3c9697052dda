"""Agents as threads with mailboxes: the manager that directs them and the executor that runs them."""
