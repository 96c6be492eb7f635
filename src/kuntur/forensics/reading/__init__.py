"""Evidence as people have it: folders, archives, logs, ads, config, and text from an email."""
