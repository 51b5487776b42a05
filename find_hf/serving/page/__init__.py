"""The page that shows one file. The report is built from the same parts."""
