"""The process that does one round on this machine. These modules run only inside it."""
