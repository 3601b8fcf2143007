"""The default table model beside the specialist tools, on the same splits."""
