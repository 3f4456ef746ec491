"""Tables to text and HTML, and plots."""
