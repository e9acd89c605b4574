"""From the bytes of a sheet to a table of text with a row an eye."""
