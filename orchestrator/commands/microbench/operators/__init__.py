"""The operators of `pocketbench op`. NAME.py holds the function NAME, and is all that an operator needs.

docs/reference/profiling.md says what such a file may hold. The files import torch, so only child processes
run them.
"""
