"""Reading tables from files, and writing any file safely."""
