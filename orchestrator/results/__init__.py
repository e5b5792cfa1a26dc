"""A stored run, and the statistics that are computed on reading it. Nothing here needs a device."""
