import java.io.File;
import java.io.FileInputStream;
import java.util.List;
import java.util.Set;
import org.codehaus.mojo.animal_sniffer.SignatureChecker;
import org.codehaus.mojo.animal_sniffer.logging.PrintWriterLogger;

/** `Sniff SIGNATURE JAR...` prints each reference to the platform that the signature file lacks. */
public final class Sniff {
  public static void main(String[] arguments) throws Exception {
    Set<String> inTheApk = Set.of("dev.pocketbench.*", "org.pytorch.*", "com.facebook.*", "kotlin.*");
    SignatureChecker checker =
        new SignatureChecker(new FileInputStream(arguments[0]), inTheApk, new PrintWriterLogger(System.out));
    checker.setSourcePath(List.of());
    for (int i = 1; i < arguments.length; i++) {
      checker.process(new File(arguments[i]));
    }
  }
}
