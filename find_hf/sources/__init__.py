"""Where bytes come from: folders, archives, tables and the Hub. Scans and data sets share this one reader."""
