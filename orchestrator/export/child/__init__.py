"""The code that needs torch. It runs only in the process that `export.process` starts."""
