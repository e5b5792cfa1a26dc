import com.googlecode.d2j.dex.Dex2jar;
import java.nio.file.Path;

/** `Translate DEX JAR` turns a dex back into class files. */
public final class Translate {
  public static void main(String[] arguments) throws Exception {
    Dex2jar.from(arguments[0]).dontSanitizeNames(true).skipDebug(false).to(Path.of(arguments[1]));
  }
}
