"""What is wrong with a pool: small, separate checks over one view of it, whatever its kind."""
