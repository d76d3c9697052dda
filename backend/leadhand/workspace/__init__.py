"""Each conversation's folder of files."""
