"""Ways in. A door parses, authenticates and translates; it holds no business rule."""
