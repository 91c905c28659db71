"""What `Model` calls between its steps."""
