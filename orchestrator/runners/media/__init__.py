"""--image and --audio: the user's file, as the encoder of a multimodal program takes it."""
