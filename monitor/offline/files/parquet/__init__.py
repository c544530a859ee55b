"""Parquet, as one file or as a folder of parts."""
