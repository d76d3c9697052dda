"""A lead agent splits work among parallel subagents, each on a live card."""
