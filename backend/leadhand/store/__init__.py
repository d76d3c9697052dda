"""The durable log: its schema, its writer and its subscribers."""
