"""The physics of MRI, as pure functions on tensors."""
