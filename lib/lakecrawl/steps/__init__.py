"""Each step reads tables, calls its phase and commits: the only place where phases meet storage."""
