"""What runs between the server and a command. It is started as a script, with the standard library alone."""
