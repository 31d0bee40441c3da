"""Running searches: one driver owns the engine, the clock, progress, interrupts and the checkpoint."""
