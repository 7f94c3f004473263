"""How measurements come about, one family a file."""
