"""The page: server-rendered HTML, kept live over one event stream."""
