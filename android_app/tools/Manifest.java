import com.reandroid.apk.AndroidFrameworks;
import com.reandroid.arsc.chunk.TableBlock;
import com.reandroid.arsc.chunk.xml.ResXmlDocument;
import com.reandroid.xml.XMLFactory;
import java.io.File;

/** `Manifest TEXT BINARY SDK` writes a manifest in Android's binary XML. */
public final class Manifest {
  public static void main(String[] arguments) throws Exception {
    // The app has no resources of its own. The framework's table gives the attributes their ids and types.
    TableBlock table = new TableBlock();
    table.addFramework(AndroidFrameworks.getBestMatch(Integer.parseInt(arguments[2])).getTableBlock());
    ResXmlDocument manifest = new ResXmlDocument();
    manifest.setPackageBlock(table.newPackage(0x7f, "app"));
    manifest.parse(XMLFactory.newPullParser(new File(arguments[0])));
    manifest.refresh();
    manifest.writeBytes(new File(arguments[1]));
  }
}
