"""Every method's training, and every operation through every interface, beside its floor."""
