"""The two ways from the app's sources to a signed APK: `standalone`, and `gradle` on request."""
