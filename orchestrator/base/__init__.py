"""What every part uses: errors, progress, folders, the protocol and the names of metrics."""
