package android.content.res;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import android.lab.Phone;

public final class AssetManager {
  public InputStream open(String name) throws IOException {
    InputStream stream = Phone.packed("assets/" + name);
    if (stream == null) {
      throw new FileNotFoundException(name);
    }
    return stream;
  }
}
