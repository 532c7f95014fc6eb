"""Decision rules: from a posterior, or straight from the evidence, to an arm."""
