package android.net;

import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;

public final class Uri {
  private final String text;

  private Uri(String text) {
    this.text = text;
  }

  public static Uri parse(String text) {
    return new Uri(text);
  }

  public String getLastPathSegment() {
    return URLDecoder.decode(text.substring(text.lastIndexOf('/') + 1), StandardCharsets.UTF_8);
  }

  @Override
  public String toString() {
    return text;
  }
}
