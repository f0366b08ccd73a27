"""URL rules: values in, values out."""
