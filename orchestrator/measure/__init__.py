"""Cases, the scheduler, conditions, cores, statistics and comparison."""
