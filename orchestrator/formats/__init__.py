"""Result files in and out: `files.read` and `writers.write`, over one small module per format."""
