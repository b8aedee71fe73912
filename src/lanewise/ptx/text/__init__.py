"""PTX text: the parser, its tree and the printer."""
