"""Tables, figures and text, as one HTML file."""
