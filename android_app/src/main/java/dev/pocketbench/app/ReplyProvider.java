package dev.pocketbench.app;

import android.content.ContentProvider;
import android.content.ContentValues;
import android.database.Cursor;
import android.net.Uri;
import android.os.ParcelFileDescriptor;
import java.io.File;
import java.io.FileNotFoundException;

/** Serves the replies' folder, read-only, to a shell that cannot read this user's storage. */
public final class ReplyProvider extends ContentProvider {
  @Override
  public ParcelFileDescriptor openFile(Uri uri, String mode) throws FileNotFoundException {
    File folder = getContext().getExternalFilesDir(null);
    String name = uri.getLastPathSegment();
    if (folder == null || name == null || name.startsWith(".") || name.contains("/")) {
      throw new FileNotFoundException(uri.toString());
    }
    return ParcelFileDescriptor.open(new File(folder, name), ParcelFileDescriptor.MODE_READ_ONLY);
  }

  @Override
  public boolean onCreate() {
    return true;
  }

  @Override
  public String getType(Uri uri) {
    return "application/octet-stream";
  }

  @Override
  public Cursor query(Uri uri, String[] columns, String selection, String[] arguments, String order) {
    throw new UnsupportedOperationException();
  }

  @Override
  public Uri insert(Uri uri, ContentValues values) {
    throw new UnsupportedOperationException();
  }

  @Override
  public int update(Uri uri, ContentValues values, String selection, String[] arguments) {
    throw new UnsupportedOperationException();
  }

  @Override
  public int delete(Uri uri, String selection, String[] arguments) {
    throw new UnsupportedOperationException();
  }
}
