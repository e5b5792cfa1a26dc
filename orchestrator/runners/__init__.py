"""The Runner interface and its kinds."""
