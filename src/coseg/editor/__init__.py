"""The browser editor: an HTTP server that turns requests into library calls, and the page that sends them."""
