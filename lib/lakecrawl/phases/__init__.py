"""Each phase maps DataFrames to DataFrames, or gives the function that its tasks run. None touches storage."""
