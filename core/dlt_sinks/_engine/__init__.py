"""The engine, which takes a load's rows to their target. Start reading at `run.py`."""
