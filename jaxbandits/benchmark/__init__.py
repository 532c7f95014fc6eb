"""The benchmark behind `jaxbandits benchmark`. The library imports nothing from here."""
