"""The subcommands of `jaxbandits`; each also runs directly as a script."""
