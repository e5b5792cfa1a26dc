"""Taking a measurement: plan the cases, share them among devices, and give them rounds."""
