package android.os;

import lab.Phone;

public class Process {
  public static int myPid() {
    return Phone.pid();
  }

  public static void killProcess(int pid) {
    Phone.end();
  }
}
