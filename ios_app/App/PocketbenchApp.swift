import SwiftUI
import UIKit

@main
struct PocketbenchApp: App {
  @UIApplicationDelegateAdaptor(AppDelegate.self) private var delegate

  var body: some Scene {
    WindowGroup {
      // Nothing on the screen moves, since drawing would compete with the model.
      Text("pocketbench\nStarted from a Mac. Leave the phone unlocked.")
        .multilineTextAlignment(.center)
        .preferredColorScheme(.dark)
    }
  }
}

final class AppDelegate: NSObject, UIApplicationDelegate {
  func application(
    _ application: UIApplication, didFinishLaunchingWithOptions options: [UIApplication.LaunchOptionsKey: Any]? = nil
  ) -> Bool {
    let arguments = Array(CommandLine.arguments.dropFirst())
    // Opened from the home screen, it has nothing to do.
    guard !arguments.isEmpty else { return true }

    application.isIdleTimerDisabled = true
    UIDevice.current.isBatteryMonitoringEnabled = true
    let phone = IPhone()
    let launch = Launch(
      info: Bundle.main.infoDictionary ?? [:], engine: ExecuTorchEngine(), phone: phone,
      store: Store(container: URL(fileURLWithPath: NSHomeDirectory())))
    // Off the main thread, or the watchdog would end a long round.
    startWorker {
      phone.waitUntilInFront()
      // Not `exit`, which would destroy the runtime's statics under its own threads.
      _exit(launch.run(arguments))
    }
    return true
  }
}
