"""Tables as people save them: text, spreadsheets and Parquet."""
