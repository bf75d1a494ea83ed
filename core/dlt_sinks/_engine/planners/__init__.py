"""The planners, which decide the writes of a sync, a baseline, a repair or an undo."""
