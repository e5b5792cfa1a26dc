import com.googlecode.d2j.dex.Dex2jar;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.ClassNode;

/** `Translate DEX JAR` turns a dex back into class files. */
public final class Translate {
  public static void main(String[] arguments) throws Exception {
    Dex2jar.from(arguments[0]).dontSanitizeNames(true).skipDebug(false).to(Path.of(arguments[1]));
    try (FileSystem jar = FileSystems.newFileSystem(Path.of(arguments[1]));
        Stream<Path> entries = Files.walk(jar.getPath("/"))) {
      for (Path entry : entries.filter(Files::isRegularFile).toList()) {
        ClassNode node = new ClassNode();
        new ClassReader(Files.readAllBytes(entry)).accept(node, 0);
        // A dex has no stack maps. For classes of Java 5 the JVM's verifier infers the types, as ART's does.
        node.version = Opcodes.V1_5;
        ClassWriter writer = new ClassWriter(ClassWriter.COMPUTE_MAXS);
        node.accept(writer);
        Files.write(entry, writer.toByteArray());
      }
    }
  }
}
