import com.googlecode.d2j.dex.Dex2jar;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;

/** `Translate DEX JAR` turns a dex back into class files. */
public final class Translate {
  /** A dex has no stack maps. For classes of this version the JVM's verifier infers the types, as ART's does. */
  private static final byte JAVA_5 = 49;

  public static void main(String[] arguments) throws Exception {
    Dex2jar.from(arguments[0]).dontSanitizeNames(true).skipDebug(false).to(Path.of(arguments[1]));
    try (FileSystem jar = FileSystems.newFileSystem(Path.of(arguments[1]));
        Stream<Path> entries = Files.walk(jar.getPath("/"))) {
      for (Path entry : entries.filter(Files::isRegularFile).toList()) {
        byte[] bytes = Files.readAllBytes(entry);
        bytes[7] = JAVA_5;
        Files.write(entry, bytes);
      }
    }
  }
}
