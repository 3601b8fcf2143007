"""Training speed against each method's specialist library, which is called its peer."""
