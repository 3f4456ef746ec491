"""What a fit returns: the result, its tables and its files."""
