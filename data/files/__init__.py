"""Files as they are saved, opened with no schema. The readers and the client both start from these."""
