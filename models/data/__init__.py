"""Records as the model reads them: columns, cells and frames, and the findings that are made about them."""
