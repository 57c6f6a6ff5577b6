"""`gluonic demo`: train a small image classifier, export it, and check the exported model."""
