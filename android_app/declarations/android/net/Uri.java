package android.net;

public abstract class Uri {
  public abstract String getLastPathSegment();
  public abstract String toString();
}
