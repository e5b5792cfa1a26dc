import com.android.apksig.ApkSigner;
import java.io.File;
import java.security.KeyStore;
import java.security.PrivateKey;
import java.security.cert.X509Certificate;
import java.util.List;

/** `Sign UNSIGNED SIGNED KEYSTORE NAME MIN_SDK` signs an APK. NAME is the key's alias and its password. */
public final class Sign {
  public static void main(String[] arguments) throws Exception {
    String name = arguments[3];
    KeyStore store = KeyStore.getInstance(new File(arguments[2]), name.toCharArray());
    PrivateKey key = (PrivateKey) store.getKey(name, name.toCharArray());
    List<X509Certificate> chain = List.of((X509Certificate) store.getCertificate(name));
    // Android 7 and later need only scheme v2, which leaves every entry where it is, and so aligned.
    new ApkSigner.Builder(List.of(new ApkSigner.SignerConfig.Builder(name, key, chain).build()))
        .setInputApk(new File(arguments[0]))
        .setOutputApk(new File(arguments[1]))
        .setMinSdkVersion(Integer.parseInt(arguments[4]))
        .setV1SigningEnabled(false)
        .setV2SigningEnabled(true)
        .build()
        .sign();
  }
}
