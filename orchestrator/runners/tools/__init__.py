"""The benchmark programs of other frameworks, each described on top of the binary runner."""
