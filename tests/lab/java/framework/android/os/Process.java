package android.os;

import android.lab.Phone;

public class Process {
  public static int myPid() {
    return Phone.pid();
  }

  public static void killProcess(int pid) {
    Phone.end();
  }
}
