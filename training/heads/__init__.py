"""What is fitted to a method's codes and errors afterwards, so that it serves every operation."""
