"""Connect dlt to the engine: make a sink a dlt destination, and read load packages as rows."""
