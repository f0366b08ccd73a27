"""Writers of files for other programs. Each takes rows as they stream by."""
