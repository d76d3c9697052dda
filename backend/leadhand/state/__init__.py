"""Pure folds of a conversation's log."""
