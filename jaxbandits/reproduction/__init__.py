"""The named experiments of `jaxbandits reproduce`."""
