"""Delta tables, the segment ledger, the writer's lock and the Spark session."""
