"""Records that come as Arrow tables and pandas data frames."""
