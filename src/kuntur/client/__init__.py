"""Finding a pool, starting the personal one, and asking either for things."""
