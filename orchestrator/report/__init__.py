"""Results for people: the terminal, Markdown and HTML."""
