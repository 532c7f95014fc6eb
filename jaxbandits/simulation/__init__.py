"""The scan over rounds, and how many runs are spread over cores, devices and machines."""
