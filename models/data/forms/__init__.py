"""Text that is really something else, such as an amount or a date: learn its form, read it, and write it back."""
