"""Problems: where tasks and rewards come from."""
