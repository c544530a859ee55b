"""The output topics: their creation, their settings, and the group that may write to them."""
