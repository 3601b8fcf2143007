"""From a file or a request body to rows of numbers, and back: files, readers, the schema and writers."""
