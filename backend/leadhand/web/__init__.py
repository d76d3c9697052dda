"""Pages, search, and the network of shell commands, all under one rule about addresses."""
