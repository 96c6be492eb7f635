"""The Python API. Its public names are those that `kuntur` lists; these modules are private."""
