"""From runs and priors to estimates, tables and plots."""
