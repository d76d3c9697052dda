"""Where every request of the user enters, whatever it came through."""
